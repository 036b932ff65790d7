"""What a model takes and what it gives: the part of it that callers depend on."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

Label: TypeAlias = str | bool | int | float
# Each has a class in `columns/registry.py`.
ColumnTypeName: TypeAlias = Literal["number", "category", "date", "text"]
Task: TypeAlias = Literal["classification", "regression", "multilabel"]

_Size = Annotated[int, Meta(ge=1, le=1 << 24)]
_Side = Annotated[int, Meta(ge=1, le=4096)]
_Probability = Annotated[float, Meta(gt=0, lt=1)]


class Spelling(Struct, frozen=True, omit_defaults=True):
    """How training wrote a column of numbers or dates, by which every later cell is read."""

    decimal: Literal[".", ","] = "."
    # Whether the other of those two marks is known to separate thousands.
    thousands: bool = False
    # Whether every number was whole, and whether the file had semicolons between its cells.
    whole: bool = False
    semicolons: bool = False
    percent: bool = False
    currency: str | None = None
    # Whether 1.2K is 1,200.
    multipliers: bool = False
    # The order of a date's numbers and what is between them, such as "d.m.y" or "m/d/y".
    date_order: Annotated[str, Meta(pattern=r"^(d\Wm\Wy|m\Wd\Wy|y\Wm\Wd)$")] | None = None
    # The first of the hundred years for which two digits stand.
    first_year: Annotated[int, Meta(ge=1, le=9900)] = 1950
    # The language of the months or the units of time, if it is not English.
    language: str | None = None
    # The clock to which instants are brought: a zone's name or offset, "local" for the clock on
    # which each was written, or None for UTC.
    timezone: str | None = None
    # More words that stand for a gap, in lower case.
    gaps: tuple[str, ...] = ()
    # Whether training saw further such words, too rare to list. Any word is then a gap.
    other_gaps: bool = False


class Column(Struct, frozen=True, omit_defaults=True):
    """One field of a table. Engines see it as a float32, with NaN for a missing value.

    A number is its value less `offset`; a date is days since 1970-01-01 on its column's clock,
    less `offset`; a category is its place in `categories`, or else `other` or missing.
    A text is its length, and the text itself goes beside that: see row_blocks.py.
    """

    name: str
    type: ColumnTypeName
    optional: bool = False
    had_gaps: bool = False
    categories: tuple[str, ...] = ()
    offset: float = 0.0
    example: str | float | None = None
    # How else a value may be written: see the grammars in `columns/`.
    unit: str | None = None
    # These two are None in a model that was imported, or stored by 0.2.0.
    spelling: Spelling | None = None
    # The least and the greatest number in training, rounded outwards.
    range: tuple[float, float] | None = None
    # Whether engines get a number unrounded, infinity included, as LightGBM's trees need it.
    float64: bool = False
    # Whether the categories that are not listed, rare and unseen alike, share a last level.
    other: bool = False
    # In a server's metadata: whether the true categories or offset are kept from this caller.
    withheld: bool = False

    @property
    def levels(self) -> int:
        """How many codes a category has: 0 for any other type."""
        return len(self.categories) + self.other


class TableInput(Struct, frozen=True, omit_defaults=True, tag_field="kind", tag="table"):
    """Rows of `dtype`, a value for each column."""

    columns: tuple[Column, ...]
    # Whether training counted the values, and left in the columns none that only a few rows hold.
    screened: bool = False

    @property
    def dtype(self) -> str:
        return "float64" if any(column.float64 for column in self.columns) else "float32"

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.columns),)

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(column.levels for column in self.columns)

    @property
    def text_places(self) -> tuple[int, ...]:
        """The places of the text columns, in the order of the rows' block of texts."""
        return tuple(place for place, column in enumerate(self.columns) if column.type == "text")

    @property
    def is_one_text(self) -> bool:
        """Whether a text by itself is a whole row."""
        return len(self.columns) == 1 and self.columns[0].type == "text"


class ImageInput(Struct, frozen=True, tag_field="kind", tag="image"):
    """Pictures of uint8. `fit` says how a picture of another size is brought to this one."""

    height: _Side
    width: _Side
    channels: Literal[1, 3]
    fit: Literal["stretch", "crop", "ink"] = "stretch"
    # The values that become black and white in a grey picture of more than eight bits.
    levels: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.levels and not self.levels[0] < self.levels[1]:
            raise ValueError("A picture's `levels` must rise.")

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.height, self.width, self.channels)


class AudioInput(Struct, frozen=True, omit_defaults=True, tag_field="kind", tag="audio"):
    """Mono float32 clips of a fixed length: the model's window."""

    sample_rate: Annotated[int, Meta(ge=1000, le=192_000)]
    samples: _Size
    # Whether a longer recording is heard throughout. Up to 0.2.0, only its loudest part was.
    windowed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.samples,)


class SpeechInput(Struct, frozen=True, tag_field="kind", tag="speech"):
    """A recording of any length, in one of these languages (ISO 639-1)."""

    languages: tuple[str, ...]


class Tensor(Struct, frozen=True, omit_defaults=True):
    """`datatype` is the Open Inference Protocol's name; -1 in `shape` is an axis of any size."""

    name: str
    datatype: str
    shape: tuple[int, ...]
    # The names of a matrix's columns, where the file gives them.
    columns: tuple[str, ...] = ()


class Tensors(Struct, frozen=True, tag_field="kind", tag="tensors"):
    """The inputs or the outputs of an imported ONNX file."""

    tensors: tuple[Tensor, ...]


class Classification(Struct, frozen=True, omit_defaults=True, tag_field="task", tag=str.lower):
    """The likeliest class wins, the first on a tie.

    With a `threshold`, class number `positive` of two wins when its probability reaches that.
    """

    target: str
    classes: tuple[Label, ...]
    positive: Literal[0, 1] | None = None
    threshold: _Probability | None = None
    # Whether training left out classes of one row. It is no concern of the engines.
    had_strays: bool = False
    # The inputs that are tested for being like the training examples, by their names in a warning.
    familiarity: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.classes)


class Regression(Struct, frozen=True, omit_defaults=True, tag_field="task", tag=str.lower):
    """`spread` is the target's standard deviation, the scale on which engines must agree."""

    target: str
    spread: float
    # How a table's cells for the target are read. It is no concern of the engines.
    column: Column | None = None
    # The share of true values that its intervals are to hold, or None if it has no intervals.
    coverage: _Probability | None = None
    familiarity: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return 1


class Multilabel(Struct, frozen=True, omit_defaults=True, tag_field="task", tag=str.lower):
    """Every class with a probability above one half applies."""

    classes: tuple[str, ...]
    familiarity: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.classes)


class Features(Struct, frozen=True, tag_field="task", tag=str.lower):
    """A vector for each example, from a backbone on which other models are trained."""

    width: _Size


class Transcription(Struct, frozen=True, tag_field="task", tag=str.lower):
    """The text of a recording."""


class TensorOutputs(Struct, frozen=True, tag_field="task", tag="tensors"):
    tensors: tuple[Tensor, ...]


Input: TypeAlias = TableInput | ImageInput | AudioInput
Target: TypeAlias = Classification | Regression | Multilabel
Output: TypeAlias = Target | Features

AnyInput: TypeAlias = Input | SpeechInput | Tensors
AnyOutput: TypeAlias = Output | Transcription | TensorOutputs


def format_for(input: AnyInput) -> int:
    """The lowest format of a file with this schema. Format 1 has no `Spelling`, text or `other`."""
    if isinstance(input, ImageInput) and input.levels:
        return 2
    if isinstance(input, AudioInput):
        return 2 if input.windowed else 1
    columns = input.columns if isinstance(input, TableInput) else ()
    is_new = (c.float64 or c.other or c.type == "text" or _needs_spelling(c) for c in columns)
    return 2 if any(is_new) else 1


def _needs_spelling(column: Column) -> bool:
    """Whether some cell would get another value from a reader that ignored the spelling."""
    if (spelling := column.spelling) is None:
        return False
    if column.type == "date":
        return spelling != Spelling() or column.unit is not None
    return spelling.decimal == "," or spelling.percent or column.unit == "duration"


def tag_of(part: Struct) -> str:
    """The name by which a file knows this kind of input, output or step."""
    return str(part.__struct_config__.tag)
