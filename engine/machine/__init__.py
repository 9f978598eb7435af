"""The token state machine. A message and the time go in; events and effects come out.

State changes only by applying an event (journal.py), so replaying a journal gives the state of the live run.
"""
