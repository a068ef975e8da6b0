"""The learners. CONTRIBUTING.md says how to add one."""

from lprm.fitting import plan
from lprm.fitting.learners.base import Learner
from lprm.fitting.learners.corrected import CorrectedRelated
from lprm.fitting.learners.in_context import InContext, OwnInContext
from lprm.fitting.learners.members import Members, OwnMembers, RelatedMembers

LEARNERS: dict[str, type[Learner]] = {
    plan.CONTEXT: InContext,
    plan.OWN_CONTEXT: OwnInContext,
    plan.CORRECTED: CorrectedRelated,
    plan.RELATED: RelatedMembers,
    plan.MEMBERS: Members,
    plan.OWN: OwnMembers,
}
