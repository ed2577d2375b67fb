"""Several Kafka nodes that replicate to each other."""

from .kafka import Kafka, Quorum


class Cluster:
    """Start it with `running(*cluster.nodes.values())`. A write needs a majority of the replicas."""

    def __init__(self, size: int = 3) -> None:
        quorum = Quorum(size)
        settings = {"min.insync.replicas": size // 2 + 1}
        self.nodes = {
            node_id: Kafka(settings, quorum=quorum, node_id=node_id) for node_id in quorum.controller_ports
        }
        self.address = ",".join(node.address for node in self.nodes.values())
