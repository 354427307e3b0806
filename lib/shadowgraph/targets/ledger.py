"""What the comparison of runs uses of a scrape."""

from shadowgraph.targets.collected import same_answer

__all__ = ["same_answer"]
