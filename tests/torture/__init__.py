"""Writers, two relays and a seeded schedule of faults; then Kafka must hold what committed."""

from .catalogue import KINDS
from .checker import Event, Reading, check
from .modes import MODES
from .report import Report
from .run import Plan, torture
from .stage import Servers

__all__ = ["KINDS", "MODES", "Event", "Plan", "Reading", "Report", "Servers", "check", "torture"]
