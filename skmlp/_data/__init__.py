"""From the arguments of ``fit`` to rows that an engine can read: tables, targets and folds."""
