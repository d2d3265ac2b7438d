"""The production node and wallet under a virtual clock, with faults that one seed picks."""
