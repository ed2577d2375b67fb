"""A broker with the rules of hosted ones."""

from .kafka import Kafka

LARGEST_REQUEST = 1 << 20


class HostedKafka(Kafka):
    """Creates topics on use, has a policy for those that are asked for, and hangs up on a large request."""

    def __init__(self) -> None:
        super().__init__(
            {
                "auto.create.topics.enable": "true",
                "create.topic.policy.class.name": "SegmentPolicy",
                "socket.request.max.bytes": LARGEST_REQUEST,
            }
        )
        self.add_class("SegmentPolicy")
