"""Tables that an encoder has been through already: one-hot blocks and bags of words."""
