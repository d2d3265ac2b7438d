"""Controls and injected faults for dev chains. They wrap the real parts from outside."""
