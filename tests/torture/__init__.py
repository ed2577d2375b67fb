"""Writers, two relays and a seeded schedule of faults; then Kafka must hold what committed."""

from .checker import Event, check
from .faults import CHEAP_FAULTS, FAULTS, schedule
from .modes import MODES
from .run import Plan, Report, torture
from .stage import Servers

__all__ = [
    "CHEAP_FAULTS",
    "FAULTS",
    "MODES",
    "Event",
    "Plan",
    "Report",
    "Servers",
    "check",
    "schedule",
    "torture",
]
