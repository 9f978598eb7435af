import pytest

from batonflow.engine.bpmn import process_ids, read_plan
from batonflow.engine.plan import Kind
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes import NODE_TYPES
from tests.engine.diagrams import definitions, diagram, element, evaluated, flows, problems_of, read_node, when


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk", "gb18030"])
def test_any_prefix_and_declared_encoding_reads_the_same(encoding):
    xml = (
        f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>\r\n'
        '<m:definitions xmlns:m="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:b="urn:batonflow:bpmn">\r\n'
        '<m:process id="清算" name="日终" isExecutable="false"><m:startEvent id="s"/>\r\n'
        '<m:serviceTask id="n" b:type="noop"/><m:sequenceFlow sourceRef="s" targetRef="n"/></m:process></m:definitions>'
    )
    plan = read_plan(xml.encode(encoding))
    node = plan.start.outgoing[0].target
    assert (plan.process_id, plan.name, node.task.node_type, node.line, plan.warnings) == (
        "清算",
        "日终",
        "noop",
        4,
        [],
    )


def test_the_job_picks_among_processes_and_empty_pools_do_not_count():
    pool = '<process id="pool"><laneSet/></process>'
    one, two = (f'<process id="{name}"><startEvent id="{name}_s"/></process>' for name in ("one", "two"))
    assert read_plan(definitions(pool + one), "other").process_id == "one"
    assert read_plan(definitions(pool + one + two), "two").process_id == "two"
    assert process_ids(definitions(pool + one + two)) == ["one", "two"]
    assert "(one, two)" in problems_of(definitions(pool + one + two), "other")[0].cause


def test_a_script_task_may_say_that_it_stores_no_variables_by_itself():
    script = '<scriptTask id="n" scriptFormat="bash" autoStoreVariables="false"><script>true</script></scriptTask>'
    assert read_node(script).task.node_type == "script"


def test_notes_lanes_data_and_other_modellers_extensions_are_ignored():
    note = '<x:style xmlns:x="urn:other" fill="red"/><camunda:properties/>'
    task = element("userTask", 'camunda:assignee="a" startQuantity="1"', note, "<documentation>x</documentation>")
    extras = '<laneSet id="l"/><dataObject id="d"/><textAnnotation id="t"/><association id="a"/>'
    plan = read_plan(diagram(task + extras + flows("s n")))
    assert (list(plan.nodes), plan.warnings) == (["s", "n"], [])


def test_flows_keep_their_order_and_the_default_stands_apart():
    tasks = '<task id="a"/><task id="b"/><task id="c"/>'
    exits = when("n", "b", "${x > 1}") + flows("n c") + when("n", "a")
    gateway = read_node(element("exclusiveGateway", 'default="n_c"') + tasks + exits)
    assert [flow.target.id for flow in gateway.outgoing] == ["b", "a"]
    assert (gateway.default.target.id, gateway.default.target.incoming) == ("c", 1)
    assert [gateway.outgoing[0].condition({"x": x}) for x in (1, 2)] == [False, True]


def test_boundaries_attach_with_coded_catchers_first():
    body = """<subProcess id="n"><startEvent id="in"/>
          <endEvent id="throw"><errorEventDefinition errorRef="late"/></endEvent>
          <sequenceFlow sourceRef="in" targetRef="throw"/></subProcess>
        <boundaryEvent id="any" attachedToRef="n">
          <errorEventDefinition camunda:errorCodeVariable="c" camunda:errorMessageVariable="m"/></boundaryEvent>
        <boundaryEvent id="bare" attachedToRef="n"><errorEventDefinition errorRef="E7"/></boundaryEvent>
        <boundaryEvent id="nag" attachedToRef="n" cancelActivity="false">
          <timerEventDefinition><timeCycle>R/PT1H</timeCycle></timerEventDefinition></boundaryEvent>"""
    plan = read_plan(diagram(body + flows("s n"), before='<error id="late" errorCode="LATE"/>'))
    host, thrower = plan.nodes["n"], plan.nodes["throw"]
    assert (host.start.id, thrower.kind, thrower.error_code, plan.warnings) == ("in", Kind.THROW, "LATE", [])
    assert [(node.id, node.error_code) for node in host.catchers] == [("bare", "E7"), ("any", None)]
    assert [(node.id, node.interrupting) for node in host.listeners] == [("nag", False)]
    assert evaluated(host.catchers[1].outputs, {"result": {"code": "X", "message": "no"}}) == {"c": "X", "m": "no"}


def test_an_inclusive_join_knows_what_can_reach_it():
    body = """<inclusiveGateway id="fork"/><userTask id="a"/><userTask id="b"/><inclusiveGateway id="join"/>
        <boundaryEvent id="caught" attachedToRef="b"><errorEventDefinition/></boundaryEvent>
        <task id="aside"/><task id="after"/>"""
    plan = read_plan(diagram(body + flows("s fork a join after", "fork b aside", "caught join")))
    assert {node.id for node in plan.nodes["join"].upstream} == {"s", "fork", "a", "b", "caught"}


def test_a_task_takes_its_settings():
    settings = """baton:type="http" baton:retries="2" baton:retryDelay="PT1M" baton:retryBackoff="1.5"
        baton:timeout="PT10M" baton:idempotent="true" baton:onUnknown="fail" baton:pool="上海" """
    extensions = """<baton:input name="url">
        /fees/${market} </baton:input><baton:output name="fee"> ${result.total} </baton:output>"""
    node = read_node(element("serviceTask", settings, extensions))
    task = node.task
    assert (task.retries, task.retry_delay_ms, task.retry_backoff, task.timeout_ms) == (2, 60_000, 1.5, 600_000)
    assert (task.idempotent, task.fail_on_unknown, task.pool) == (True, True, "上海")
    assert task.build_inputs({"market": "SH"}).url == "/fees/SH"
    assert evaluated(node.outputs, {"result": {"total": 7}}) == {"fee": 7}


def test_a_script_keeps_its_source_untouched():
    script = "<script>\n  echo ${HOME}<!-- note --> done\n</script>"
    task = read_node(element("scriptTask", 'scriptFormat="bash"', inner=script)).task
    assert task.build_inputs({}).source == "\n  echo ${HOME} done\n"
    assert (task.needs, task.touches_files) == ("bash", True)
    assert task.timeout_ms == NODE_TYPES["script"].default_timeout_ms


@pytest.mark.parametrize(
    ("extensions", "pass_all", "return_all", "inputs", "outputs"),
    [
        ("", True, True, {}, {}),
        ('<camunda:in businessKey="${key}"/>', True, True, {}, {}),
        ('<baton:input name="y">${x}</baton:input>', True, True, {"y": 1}, {}),
        ('<baton:output name="y">${result.x}</baton:output>', True, False, {}, {"y": 2}),
        ('<camunda:in variables="all"/>', True, False, {}, {}),
        ('<camunda:out variables="all"/><camunda:out variables="all" local="true"/>', False, True, {}, {}),
        (
            '<camunda:in source="x" target="y"/><camunda:in source="no" target="z"/>',
            False,
            False,
            {"y": 1, "z": None},
            {},
        ),
        ('<camunda:out sourceExpression="${x * 2}" target="y"/>', False, False, {}, {"y": 4}),
    ],
)
def test_a_call_passes_what_its_markup_names(extensions, pass_all, return_all, inputs, outputs):
    node, scope = (
        read_node(element("callActivity", 'calledElement="job${x}"', extensions)),
        {"x": 1, "result": {"x": 2}},
    )
    assert (node.call.job(scope), node.call.pass_all, node.call.return_all) == ("job1", pass_all, return_all)
    assert (evaluated(node.call.inputs, scope), evaluated(node.outputs, scope)) == (inputs, outputs)


def test_camunda_parameters_give_locals_and_outputs():
    mapping = """<camunda:inputOutput><camunda:inputParameter name="none"/>
        <camunda:inputParameter name="map"><camunda:map><camunda:entry key="k"><camunda:list>
          <camunda:value>${x}</camunda:value><camunda:value> a </camunda:value>
        </camunda:list></camunda:entry></camunda:map></camunda:inputParameter>
        <camunda:outputParameter name="y">${x + 1}</camunda:outputParameter></camunda:inputOutput>"""
    node = read_node(element("userTask", extensions=mapping))
    assert evaluated(node.locals, {"x": 1}) == {"none": None, "map": {"k": [1, "a"]}}
    assert evaluated(node.outputs, {"x": 1}) == {"y": 2}


def loop(attributes="", inner=""):
    characteristics = f"<multiInstanceLoopCharacteristics {attributes}>{inner}</multiInstanceLoopCharacteristics>"
    return read_node(element("userTask", inner=characteristics)).loop


@pytest.mark.parametrize(
    ("attributes", "inner"),
    [
        ('baton:collection="markets" baton:item="m"', ""),
        ('baton:collection="all.markets" baton:item="m"', ""),
        ('camunda:collection="${markets}" camunda:elementVariable="m"', ""),
        ("", '<loopDataInputRef>markets</loopDataInputRef><inputDataItem name="m"/>'),
        ('baton:collection="more" baton:item="m"', "<loopCardinality>2</loopCardinality>"),
    ],
)
def test_a_loop_reads_its_collection_however_it_is_written(attributes, inner):
    scope = {"markets": ["SH", "SZ"], "all": {"markets": ["SH", "SZ"]}, "more": ["SH", "SZ", "BJ"]}
    read = loop(attributes, inner)
    assert (read.items(scope), read.item_name, read.count, read.sequential) == (["SH", "SZ"], "m", None, False)
    with pytest.raises(BadInput):
        read.items({})


def test_a_counted_loop_takes_its_settings():
    inner = "<loopCardinality>${n}</loopCardinality><completionCondition>${n > 2}</completionCondition>"
    read = loop('isSequential="true" baton:width="4" baton:collectInto="all"', inner)
    assert (read.sequential, read.width, read.collect_into, read.collect({"result": 5})) == (True, 4, "all", 5)
    assert (read.count({"n": "3"}), read.completion({"n": 3})) == (3, True)
    for bad in (-1, True, None, "NaN", "1.5"):
        with pytest.raises(BadInput, match="whole number"):
            read.count({"n": bad})


def test_long_chains_and_deep_nesting_need_no_recursion():
    ids = [f"t{index}" for index in range(3000)]
    chain = "".join(f'<task id="{name}"/>' for name in ids) + flows(" ".join(["s", *ids]))
    nest = "".join(f'<subProcess id="p{depth}"><startEvent id="s{depth}"/>' for depth in range(240))
    assert len(read_plan(diagram(chain + nest + "</subProcess>" * 240)).nodes) == 1 + 3000 + 480
