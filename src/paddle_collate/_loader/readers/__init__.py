"""Loading one batch. The same code runs in the caller, in a thread and in a process."""
