"""Match, rewrite, freeze, quantize, compare and run PyTorch models on the CPU.

A model argument is a path, an `ExportedProgram`, a `ScriptModule` or a `graft.Model`. Data is an
iterable of batches, each a tensor, a tuple or a dict, so a `DataLoader` serves.

    int8 = graft.quantize(torch.export.export(module, (images,)), calibration=loader)
    logits = graft.Engine(int8)(images)
    fast = torch.compile(module, backend="graft")
"""

from graft import numeric_suite, qat, quant_patterns
from graft._build import VERSION as __version__
from graft._engine import Engine, Session
from graft._errors import (
    CheckError,
    DamagedFileError,
    Error,
    FallbackWarning,
    FileAccessError,
    GraftWarning,
    InvalidArgumentError,
    LimitError,
    MissingFileError,
    NotFoundError,
    UnsupportedError,
)
from graft._jobs import freeze, optimize, set_mode
from graft._model import Model, load
from graft._pieces import Diff, Partition, ReduceReport, Region, diff, partition, reduce
from graft._quantize import compare, quantize
from graft._reports import (
    Comparison,
    LayerComparison,
    ModeReport,
    OptimizeReport,
    Plan,
    QatReport,
    QuantizeReport,
    Record,
    Refusal,
    Report,
    RewriteReport,
)
from graft._rules import (
    CheckReport,
    Match,
    MatchReport,
    PatternOptions,
    RuleCheck,
    check,
    match,
    rewrite,
)

__all__ = [
    "CheckError",
    "CheckReport",
    "Comparison",
    "DamagedFileError",
    "Diff",
    "Engine",
    "Error",
    "FallbackWarning",
    "FileAccessError",
    "GraftWarning",
    "InvalidArgumentError",
    "LayerComparison",
    "LimitError",
    "Match",
    "MatchReport",
    "MissingFileError",
    "ModeReport",
    "Model",
    "NotFoundError",
    "OptimizeReport",
    "Partition",
    "PatternOptions",
    "Plan",
    "QatReport",
    "QuantizeReport",
    "Record",
    "ReduceReport",
    "Refusal",
    "Region",
    "Report",
    "RewriteReport",
    "RuleCheck",
    "Session",
    "UnsupportedError",
    "__version__",
    "check",
    "compare",
    "diff",
    "freeze",
    "load",
    "match",
    "numeric_suite",
    "optimize",
    "partition",
    "qat",
    "quant_patterns",
    "quantize",
    "reduce",
    "rewrite",
    "set_mode",
]
