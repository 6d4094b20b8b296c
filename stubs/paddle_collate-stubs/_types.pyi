# Names that the other stubs share. No such module exists at run time.

import datetime
from dataclasses import Field
from decimal import Decimal
from enum import Enum, IntEnum, IntFlag
from fractions import Fraction
from pathlib import PurePath
from typing import Any, ClassVar, Protocol, TypeAlias
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

Number: TypeAlias = np.number[Any] | np.bool_ | complex | float | int
Numeric: TypeAlias = NDArray[Any] | Number
Kept: TypeAlias = (
    str
    | bytes
    | bytearray
    | PurePath
    | datetime.date
    | datetime.time
    | datetime.timedelta
    | UUID
    | Decimal
    | Fraction
    | Enum
)

class Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

# These are stacked, where other Enums are kept.
NumberEnum: TypeAlias = IntEnum | IntFlag
