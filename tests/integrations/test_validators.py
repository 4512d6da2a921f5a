"""A framework validates a model's arguments, and the tool gets them with each validator applied once."""

import asyncio
import functools
from decimal import Decimal
from typing import Annotated

import agents
import pydantic_ai
import pytest
from langchain_core.tools import StructuredTool
from pydantic import AfterValidator, BaseModel, BeforeValidator, model_validator, validate_call
from typing_extensions import TypedDict

from effects import InvalidRequest, StaleRead, effect, read_only

from .frameworks import LangChain, OpenAI, Pydantic, call

Cents = Annotated[int, AfterValidator(lambda dollars: dollars * 100)]


class Price(BaseModel):
    amount: int

    @model_validator(mode="after")
    def _in_cents(self):
        self.amount *= 100
        return self


class Line(TypedDict):
    amount: Cents


@pytest.fixture(params=[LangChain, OpenAI, Pydantic])
def framework(request):
    return request.param()


@pytest.fixture
def run(ledger):
    with ledger.run("validators") as run:
        yield run


def charging(got, hint=Cents, **options):
    @effect(key="order:{order}", **options)
    def charge(order: str, amount: hint) -> str:
        """Charge an order."""
        got.append(amount)
        return "charged"

    return charge


def play(ledger, framework, tools, *calls, **gate):
    assert ledger.race_sync(lambda _: framework.run(tools, [list(calls)], **gate), 1).status == "committed"


@pytest.mark.parametrize("eager", [False, True])
@pytest.mark.parametrize(
    ("hint", "sent", "expected"),
    [
        (Cents, 25, 2500),
        (list[Cents] | None, [25], [2500]),
        (Annotated[int, BeforeValidator(lambda text: text.removeprefix("$"))], "$25", 25),
        (Line, {"amount": 25}, {"amount": 2500}),
        (Price, {"amount": 25}, Price(amount=25)),
    ],
    ids=["after", "inside", "before", "typed dict", "model"],
)
def test_a_validator_is_applied_once(ledger, framework, hint, sent, expected, eager):
    got = []
    play(ledger, framework, [charging(got, hint, eager=eager)], call("charge", order="A", amount=sent))
    assert got == [expected]


def test_a_tools_only_argument_is_validated_once(ledger):
    got = []

    @effect(key="k")
    def charge(line: Line):
        got.append(line)

    play(ledger, Pydantic(), [charge], call("charge", amount=25))
    assert got == [{"amount": 2500}]


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_a_default_that_the_framework_fills_in_gets_its_type_and_no_validator(ledger, framework):
    got = []

    @effect(key="k")
    def tip(amount: Annotated[Decimal, AfterValidator(lambda dollars: dollars * 100)] = 5):
        """Tip."""
        got.append(repr(amount))

    play(ledger, framework, [tip], call("tip"))
    assert got == ["Decimal('5')"]


def test_another_tool_that_a_wrapper_calls_is_validated_as_usual(ledger, framework):
    got = []
    charge, fee = charging(got), charging(got, name="fee")

    @functools.wraps(charge)
    def with_fee(order, amount):
        fee("B", 1)
        return charge(order, amount - 100)

    play(ledger, framework, [with_fee], call("charge", order="A", amount=25))
    assert sorted(got) == [100, 2400]


class Unvalidated(BaseModel):
    order: str
    amount: int


@pytest.mark.parametrize(
    ("framework", "offer"),
    [
        (LangChain(), lambda tool: StructuredTool.from_function(tool, args_schema=Unvalidated)),
        (LangChain(), lambda tool: StructuredTool.from_function(tool, args_schema=Unvalidated.model_json_schema())),
        (Pydantic(), lambda tool: pydantic_ai.Tool.from_schema(tool, "charge", "", Unvalidated.model_json_schema())),
    ],
)
def test_a_validator_that_the_frameworks_schema_lacks_is_still_applied(ledger, framework, offer):
    got = []
    play(ledger, framework, [offer(charging(got))], call("charge", order="A", amount=25))
    assert got == [2500]


@pytest.mark.parametrize("hint", [Cents, list[Cents] | None, Line, Price, list[Price], "Cents"])
def test_the_model_sees_the_schema_of_the_bare_function(framework, hint):
    @effect(key="k")
    def alone(amount: hint):
        """Charge."""

    tools = [charging([], hint), alone]
    bare = asyncio.run(framework.schemas([tool.fn for tool in tools], gated=False))
    assert asyncio.run(framework.schemas(tools, gated=True)) == bare


def bare_langchain(tool, **args):
    return StructuredTool.from_function(tool).ainvoke(args)


def bare_openai(tool, **args):
    tools = [agents.function_tool(tool, failure_error_function=None)]
    return agents.Runner.run(OpenAI().agent(tools, [[call("charge", **args)]]), "go")


def bare_pydantic(tool, **args):
    model = Pydantic().agent([], [[call("charge", **args)]]).model
    return pydantic_ai.Agent(model, tools=[tool]).run("go")


async def bare_validate_call(tool, **args):
    return validate_call(functools.wraps(tool)(lambda **given: tool(**given)))(**args)


without_integration = pytest.mark.parametrize("bare", [bare_langchain, bare_openai, bare_pydantic, bare_validate_call])


@without_integration
@pytest.mark.parametrize(("hint", "sent"), [(Cents, 25), (Line, {"amount": 25})])
def test_without_an_integration_a_value_that_would_change_twice_is_refused(run, bare, hint, sent):
    got = []
    with run.branch(), pytest.raises((InvalidRequest, agents.UserError), match="would be applied twice"):
        asyncio.run(bare(charging(got, hint, eager=True), order="A", amount=sent))
    assert got == []


@without_integration
@pytest.mark.parametrize(
    ("hint", "sent", "expected"),
    [(Annotated[int, AfterValidator(lambda n: abs(n))], -25, 25), (Price, {"amount": 25}, Price(amount=25))],
)
def test_without_an_integration_a_value_that_changes_once_is_passed_on(run, bare, hint, sent, expected):
    got = []
    with run.branch():
        asyncio.run(bare(charging(got, hint, eager=True), order="A", amount=sent))
    assert got == [expected]


def test_a_direct_call_after_an_agents_is_validated_as_usual(ledger, framework):
    got = []
    charge = charging(got)

    async def attempt(branch):
        await framework.run([charge], [[call("charge", order="A", amount=1)]])
        charge("B", 100)

    ledger.race_sync(attempt, 1)
    assert sorted(got) == [100, 10_000]


def test_a_function_that_would_validate_its_arguments_again_is_refused(run):
    got = []
    with run.branch(), pytest.raises(InvalidRequest, match="Remove @validate_call"):
        effect(key="k", eager=True)(validate_call(charging(got).fn))("A", 25)
    assert got == []


@pytest.mark.parametrize("asked", [25, 26], ids=["by the model", "by its own body"])
def test_a_read_has_the_key_that_a_write_has(ledger, framework, asked):
    @effect(key="price:{amount}", eager=True)
    def offer(amount: Cents): ...

    @read_only(key="price:{amount}")
    def offers(amount: Cents) -> str:
        """List the offers."""
        return offers(25) if amount == 2600 else "one"

    with ledger.run("offers") as run:
        with run.branch("a"):
            offer(25)
        with run.branch("b"):
            assert asyncio.run(framework.run([offers], [[call("offers", amount=asked)]])) == ["one"]
        with pytest.raises(StaleRead):
            run.select("b")
