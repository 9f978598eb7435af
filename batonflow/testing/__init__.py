"""`batonflow test`: users' tests of their jobs, on the real engine with a virtual clock."""
