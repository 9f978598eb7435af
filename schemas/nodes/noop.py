from batonflow.schemas.nodes.base import NodeInputs


class NoopInputs(NodeInputs):
    """Does nothing, by the same path as any other task. For placeholders and benchmarks."""

    node_type = "noop"

    def safe_to_repeat(self) -> bool:
        return True
