"""One file for each thing that a recipe can ask for: its keys, what it asks of the centers, and what it computes.

`step.py` has the contract. A step sees expressions and published values, and never a row, a share or a key.
"""

from securefedyj_core.steps.bins import Bins
from securefedyj_core.steps.clip import Clip
from securefedyj_core.steps.components import Components
from securefedyj_core.steps.encode import Encode
from securefedyj_core.steps.gaps import Indicator, MostMissing
from securefedyj_core.steps.harmonize import Harmonize
from securefedyj_core.steps.impute import Impute
from securefedyj_core.steps.keep import Keep
from securefedyj_core.steps.normalize import Normalize
from securefedyj_core.steps.scale import Scale
from securefedyj_core.steps.step import Step
from securefedyj_core.steps.top import Top
from securefedyj_core.steps.transform import Transform
from securefedyj_core.steps.winsorize import Winsorize

# In the order in which they run.
STEPS: tuple[type[Step], ...] = (
    MostMissing,
    Normalize,
    Keep,
    Winsorize,
    Transform,
    Harmonize,
    Top,
    Scale,
    Clip,
    Bins,
    Impute,
    Components,
    Encode,
    Indicator,
)
