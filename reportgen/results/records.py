"""Every record under one name."""

from reportgen.results.base import Assumption as Assumption
from reportgen.results.base import Kind as Kind
from reportgen.results.base import Record as Record
from reportgen.results.base import Value as Value
from reportgen.results.base import is_ordered as is_ordered
from reportgen.results.explanations import DEFAULT_REFERENCE as DEFAULT_REFERENCE
from reportgen.results.explanations import Attribution as Attribution
from reportgen.results.explanations import Computation as Computation
from reportgen.results.explanations import Contribution as Contribution
from reportgen.results.explanations import Explanation as Explanation
from reportgen.results.explanations import Reference as Reference
from reportgen.results.provenance import Audit as Audit
from reportgen.results.provenance import Input as Input
from reportgen.results.provenance import Layout as Layout
from reportgen.results.provenance import Provenance as Provenance
from reportgen.results.report import Results as Results
