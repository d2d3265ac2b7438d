"""Controls and faults for dev chains. They wrap the real parts, which know nothing of them."""
