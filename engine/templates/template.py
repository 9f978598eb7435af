"""Compiles a template and renders it, turning every failure into BadInput with a line and a column."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from batonflow.engine.plan import Scope
from batonflow.engine.templates.directives import Builder
from batonflow.engine.templates.markup import read_tokens
from batonflow.engine.templates.rendering import Macro, PlacedFault, Rendering, Step, escape_html
from batonflow.engine.templates.white_space import strip_white_space
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MIB
from batonflow.schemas.sentences import say

MAX_TEMPLATE_LENGTH = 2 * MIB


@dataclass(frozen=True, slots=True)
class Template:
    """A compiled template."""

    source: str
    names: frozenset[str]  # the variables that it may read
    _body: Step
    _macros: dict[str, Macro]
    _pattern_fault: PlacedFault | None

    def check_date_patterns(self) -> None:
        """Raise the BadInput that rendering would. Compiling does not, since a stored flow must still load."""
        if self._pattern_fault:
            raise _refusal(self.source, self._pattern_fault)

    def render(self, data: Scope, *, html: bool, escape: Callable[[str], str] = escape_html) -> str:
        """With `html`, values are escaped unless they are marked ?no_esc. `escape` suits that to other markup."""
        rendering = Rendering(data, dict(self._macros), html, escape)
        try:
            self._body(rendering)
        except PlacedFault as fault:
            raise _refusal(self.source, fault) from None
        return "".join(rendering.output)


@functools.lru_cache(128)
def compile_template(source: str) -> Template:
    if len(source) > MAX_TEMPLATE_LENGTH:
        raise BadInput(say("the template is longer than {most} characters", most=format(MAX_TEMPLATE_LENGTH, ",")))
    try:
        tokens = read_tokens(source)
        faulty = next((PlacedFault(each.position, cause) for each in tokens for cause in each.pattern_faults), None)
        strip_white_space(tokens)
        builder = Builder(tokens)
        body = builder.whole_template()
    except PlacedFault as fault:
        raise _refusal(source, fault) from None
    return Template(source, frozenset(builder.names - builder.macros.keys()), body, builder.macros, faulty)


def _refusal(source: str, fault: PlacedFault) -> BadInput:
    line = source.count("\n", 0, fault.position) + 1
    column = fault.position - source.rfind("\n", 0, fault.position)
    return BadInput(say("line {line}, column {column} of the template: {fault}", line=line, column=column, fault=fault))
