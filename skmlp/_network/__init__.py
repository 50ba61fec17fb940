"""What a network is: its parameter blocks, its passes, and its first weights."""
