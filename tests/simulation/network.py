"""The bus, losing, repeating, delaying and reordering what it carries."""

import zlib
from collections import defaultdict


class Network:
    def __init__(self, world):
        self._world = world
        self.subscribers = defaultdict(list)
        self.latency = 0

    def carry(self, deliver, *arguments, context=None):
        world = self._world
        copies = 0 if world.happens("drop") else 2 if world.happens("repeat") else 1
        for _ in range(copies):
            delay = self.latency + world.random.uniform(0, 5 if world.happens("delay") else 0.004)
            world.loop.call_later(delay, deliver, *arguments, context=context or world.outside.context)


class Link:
    """One process's connection."""

    largest_message_bytes = 2**20

    def __init__(self, world, process):
        self._world = world
        self._network = world.network
        self._process = process
        self.connected = True

    def publish(self, subject, data):
        if self.connected:
            self._world.note("send", self._process.name, subject, zlib.crc32(data))
            for link, handle in self._network.subscribers[subject]:
                if link is not self and not link._process.dead:
                    self._network.carry(link._receive, handle, data, context=link._process.context)

    def _receive(self, handle, data):
        if self.connected:
            handle(data)

    async def subscribe_under(self, prefix, handle):
        """No simulated executor has a confined login."""

    async def subscribe(self, subject, handle):
        self._network.subscribers[subject].append((self, handle))
