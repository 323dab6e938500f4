"""The columns that a hit may have: the names they go by, and the values they may hold. A new one is one line here."""

from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    LENGTH = auto()  # finite, and converted to mm
    SIZE = auto()  # a length of zero or more
    NUMBER = auto()  # finite
    WHOLE = auto()


class Quantity(NamedTuple):
    kind: Kind
    patterns: tuple[str, ...]  # for whole names, in lower case and without punctuation; an earlier one wins
    may_be_blank: bool = False  # where pixels, strips and wires share a file, each kind leaves some columns empty


AXES = ("x", "y", "z")
ACROSS_STRIPS = ("coordinate", "channel")  # with a layer, either stands for a position
TIMES = ("t", "sigma_t")
EVENT_KEYS = ("event", "run")
NUMBERED = "(id|number|num|no|nr|nb|index|idx)"
EVENT_NAME = f"i?(event|evt|evnt|ev){NUMBERED}?"
_HIT = "(hit|cluster|point|step)s?"

QUANTITIES = {
    **{axis: Quantity(Kind.LENGTH, (axis,)) for axis in AXES},
    "event": Quantity(Kind.WHOLE, ("event", EVENT_NAME, "eventheadereventnumber", f"(trigger|frame){NUMBERED}?")),
    "run": Quantity(Kind.WHOLE, (f"i?run{NUMBERED}?", "eventheaderrunnumber")),
    "hit_id": Quantity(Kind.WHOLE, ("hitid", "measurementid")),
    "volume_id": Quantity(Kind.WHOLE, (f"volume{NUMBERED}?",)),
    "layer_id": Quantity(Kind.WHOLE, (f"i?layer{NUMBERED}?", f"i?plane{NUMBERED}?")),
    "module_id": Quantity(Kind.WHOLE, (f"i?module{NUMBERED}?",)),
    "geometry_id": Quantity(Kind.WHOLE, ("geometryid",)),
    "charge": Quantity(Kind.NUMBER, ("charge", "adc|amplitude")),
    "sigma": Quantity(Kind.SIZE, ("sigma",)),
    **{f"sigma_{a}": Quantity(Kind.SIZE, (f"(sigma|sig|err|error){a}|{a}(sigma|err|error)",)) for a in "uvxyz"},
    "t": Quantity(Kind.NUMBER, ("t", "time"), may_be_blank=True),
    "sigma_t": Quantity(Kind.NUMBER, ("(sigma|sig|err|error)t(ime)?|t(ime)?(sigma|err|error)",), may_be_blank=True),
    # Strips and wires.
    **{f"d{axis}": Quantity(Kind.NUMBER, (f"d{axis}",), may_be_blank=True) for axis in AXES},
    "half_length": Quantity(Kind.SIZE, ("halflength",), may_be_blank=True),
    "drift_radius": Quantity(Kind.LENGTH, ("driftradius",), may_be_blank=True),
    "drift_time": Quantity(Kind.NUMBER, ("drifttime",), may_be_blank=True),
    "coordinate": Quantity(Kind.LENGTH, ("coordinate",), may_be_blank=True),
    "channel": Quantity(Kind.NUMBER, ("channel",), may_be_blank=True),
    # How many places of an array of fixed size are filled.
    "n_hits": Quantity(Kind.WHOLE, ("nhits", f"(n|num|numberof|nr|nb){_HIT}|{_HIT}(n|count)", "n|size|count|mult")),
}
LENGTHS = tuple(key for key, quantity in QUANTITIES.items() if quantity.kind in (Kind.LENGTH, Kind.SIZE))
