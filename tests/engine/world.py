"""What the state machine asks of its surroundings, with no server."""

import collections
import itertools

from batonflow.schemas.values import encode_json


class World:
    executor = "host/here"
    tenants_with_resources = ()

    def __init__(self, has_slot):
        self.has_slot, self.numbers = has_slot, itertools.count()
        self.outcomes = collections.Counter()

    def take_slot(self, run, visit):
        return str(next(self.numbers)) if self.has_slot() else None

    def give_back_slot(self, claim):
        pass

    def turn_is_over(self):
        return False

    def measure(self, run, variables):
        return len(encode_json(variables)), 0

    def is_stored(self, run, value):
        return False

    def equip(self, assignment, run, inputs):
        pass

    def current_version(self, tenant, job):
        return 1

    def defaults_of(self, tenant, job):
        return []

    def as_declared(self, run, given):
        return given

    def new_child_id(self, cause):
        return cause
