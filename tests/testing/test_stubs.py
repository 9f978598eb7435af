"""Stubs stand in for the outside world, and go through the checks that real results do."""

import http.server
import json
import random
import sqlite3
import threading

import pytest

from tests.support.diagrams import call, chain, each, element, extensions, path, script, subprocess, task, timer

COUNT = {"connection": "books", "sql": "select count(*) from breaks where day = :run.business_date", "shape": "value"}
WARN = {"to": "ops@example.com", "subject": "${breaks} breaks", "body": "<p>There are ${breaks} & more</p>"}
URL = "http://service.invalid/fees"


def boundary(id, on, definition):
    return element("boundaryEvent", id, definition, attachedToRef=on) + path(id, "end")


def test_a_node_gets_its_rendered_and_bound_inputs(folder):
    folder.write("job.bpmn", chain(task("count", "sql", COUNT, {"breaks": "${result}"}), task("warn", "mail", WARN)))
    folder.passes("""
        three breaks:
          business_date: 2025-09-30
          stubs: {count: {result: 3}, warn: {}}
          expect:
            path: [count, warn]
            variables: {breaks: 3}
            inputs:
              count: {bound: {run.business_date: 2025-09-30}}
              warn: {subject: 3 breaks, body: There are 3 & more, html: {contains: <p>}, recipients: [ops@example.com]}
    """)


def test_retries_timeouts_and_timers_take_virtual_time(folder):
    post = task("post", "http", {"url": URL, "method": "POST"}, retries=2, retryDelay="PT10M", timeout="PT1H")
    folder.write("job.bpmn", chain(post, element("intermediateCatchEvent", "pause", timer("P30D"))))
    folder.passes("""
        the third attempt succeeds:
          at: "15:00"
          stubs: {post: [{error: refused}, {result: {status: 503}}, {takes: PT5M}]}
          expect: {attempts: {post: 3}, ended_at: 2025-02-14 15:35}
        every attempt fails:
          stubs: {post: {result: {status: 500, body: broken}}}
          expect: {status: failed, error_code: http_500, error: broken, attempts: {post: 3}, not_ran: pause}
        a request that times out is not repeated:
          stubs: {post: {takes: PT2H}}
          expect: {status: running, error_code: unknown_outcome, attempts: {post: 1}}
        the clock stops:
          until: 2025/2/1 0:00
          stubs: {post: {}}
          expect: {status: running, ran: pause}
    """)


def test_passes_and_called_jobs(folder):
    report = call("report", "report", {"client": "${item}"}, loop=each("${clients}", sequential=True))
    folder.write("job.bpmn", chain(report))
    folder.write("report.bpmn", chain(script("render", "exit 9", retries=1), job="report"))
    folder.write("report.yaml", "parameters: {client: {type: integer, required: true}}")
    folder.passes("""
        the called job runs:
          variables: {clients: [1, 2]}
          stubs:
            report.render: {passes: [{variables: {last: a}}, [{error: disk full}, {variables: {last: b}}]]}
          expect:
            variables: {last: b}
            inputs: {report: [{variables: {client: 1}}, {variables: {client: 2}}]}
            jobs: {report: {runs: 2, path: [render]}}
        the call is stubbed:
          variables: {clients: [1, 2]}
          stubs: {report: {passes: [{variables: {last: a}}, {error: no data, code: empty}]}}
          expect: {status: failed, error_code: empty, variables: {last: a}, jobs: {report: {status: none}}}
        a stubbed call still needs its parameters:
          variables: {clients: [one]}
          stubs: {report: {}}
          expect: {status: failed, error: client}
        no clients:
          variables: {clients: []}
          expect: {not_ran: report}
    """)


def test_approvals_signals_and_callbacks(folder):
    nodes = (
        element("userTask", "check"),
        element("receiveTask", "paid"),
        task("book", "http", {"url": URL, "mode": "async"}),
    )
    folder.write("job.bpmn", chain(*nodes, extra=boundary("late", "check", timer("PT2H"))))
    folder.passes("""
        all answer:
          stubs:
            check: {takes: PT1H, variables: {note: fine}}
            paid: {variables: {amount: 10.50}}
            book: {takes: PT10M, variables: {entry: 7}}
          expect: {variables: {note: fine, amount: 10.5, entry: 7}, ended_at: "01:10"}
        it is rejected:
          stubs: {check: {error: wrong total, by: li}}
          expect: {status: failed, error_code: rejected, error: "rejected by li: wrong total"}
        no one answers:
          expect: {ran: late, not_ran: paid, ended_at: "02:00"}
        the answer is late:
          stubs: {check: {takes: PT3H}}
          expect: {ran: late, ended_at: "02:00"}
        the service reports a failure:
          stubs: {check: {}, paid: {}, book: {error: closed}}
          expect: {status: failed, error_code: callback_failed}
    """)


def test_only_an_approver_decides(folder):
    folder.write("job.bpmn", chain(element("userTask", "check", **{"baton:approvers": "group:risk, li"})))
    folder.passes("""
        the first: {stubs: {check: {}}, expect: {ran: check}}
        by name: {stubs: {check: {by: li}}, expect: {ran: check}}
    """)
    assert "needs an approver" in folder.fails("a: {stubs: {check: {by: wu}}, expect: {ran: check}}")


def test_messages_reach_waits_conditions_and_triggers(folder):
    def with_messages(flow):
        declared = b'<message id="m1" name="paid" baton:key="${order}"/>'
        declared += b'<message id="m2" name="done" baton:key="${order}"/>'
        return flow.replace(b"<process", declared + b"<process")

    thank = element("sendTask", "thank", extensions({"total": "${amount}"}), messageRef="m2")
    folder.write("job.bpmn", with_messages(chain(element("receiveTask", "paid", messageRef="m1"), thank)))
    folder.write("ship.bpmn", chain(task("work"), job="ship"))
    folder.write("ship.yaml", """
        triggers: {order: {type: message, message: ordered}}
        conditions: {stock: {type: message, message: stocked, key: "${run.business_date}"}}
    """)  # fmt: skip
    folder.passes("""
        by its key:
          variables: {order: A17}
          messages: {name: paid, key: A17, variables: {amount: 5}, at: "16:00"}
          expect: {ended_at: "16:00", inputs: {thank: {name: done, key: A17, variables: {total: 5}}}}
        by a stub:
          variables: {order: A17}
          stubs: {paid: {variables: {amount: 5}}}
          expect: {ran: thank}
        a day:
          day: 2025-09-30
          messages: [{name: ordered}, {name: stocked, key: 2025-09-30, at: "10:00"}]
          expect: {jobs: {ship: {runs: 1, started_at: "10:00"}}}
    """)
    output = folder.fails("a: {variables: {order: A17}, messages: {name: paid, key: A71}, expect: {status: running}}")
    assert "nothing received the message paid" in output and "'A17'" in output


def test_a_condition_gives_the_variables_of_the_newest_message(folder):
    folder.write("job.bpmn", chain(task("work")))
    folder.write("job.yaml", """
        parameters: {rate: {type: integer, required: true}}
        conditions: {rates: {type: message, message: rates, key: "${run.business_date}"}}
    """)  # fmt: skip
    folder.passes("""
        corrected:
          business_date: 2025-09-30
          at: "10:00"
          messages:
            - {name: rates, key: 2025-09-30, variables: {rate: 2}}
            - {name: rates, key: 2025-09-30, variables: {rate: "3"}}
          expect: {variables: {rate: 3}}
    """)


def test_conditions_and_sql_parameters(folder):
    folder.write("job.bpmn", chain(task("work")))
    folder.write("job.yaml", """
        parameters: {limit: {type: sql, connection: books, value: select cap from caps}}
        conditions:
          file: {type: ftp_file, connection: exchange, path: /out/a.csv, every: PT10M, give_up_after: PT6H}
          closed: {type: sql, connection: books, sql: select count(*) from closing, give_up_after: PT7H}
    """)  # fmt: skip
    folder.passes("""
        the file is seen at the next look, and must then stay unchanged:
          stubs: {limit: {result: 5}}
          conditions: {file: {at: "01:05"}, closed: {}}
          expect: {started_at: "01:11", variables: {limit: 5}}
        the file never comes:
          conditions: {file: {never: true}, closed: {}}
          expect: {status: failed, error_code: conditions_gave_up, error: condition file, ended_at: "06:00"}
        a count of nothing is not met:
          conditions: {file: {}, closed: {rows: [{n: 0}]}}
          expect: {status: failed, error: condition closed}
    """)
    assert "file would reach outside" in folder.fails("a: {conditions: {closed: {}}, expect: {ran: work}}")


@pytest.mark.parametrize(
    ("node", "stub", "cause"),
    [
        (task("a", "sql", COUNT | {"sql": "select :dya"}), "{}", "no value for dya"),
        (task("a", "sql", COUNT | {"sql": "select a, b from t"}), "{result: 1}", "needs one column"),
        (task("a", "sql", COUNT | {"connection": "boks"}), "{}", "boks"),
        (task("a", "sql", COUNT | {"connection": "mail"}), "{}", "not a database"),
        (task("a", "mail", WARN | {"subject": "Hello"}), "{}", "cannot be filled in"),
        (task("a", "mail", {"to": "no address"}), "{}", "no address"),
        (task("a", "mail", {"to": "a@example.com", "attachments": "nav.csv"}), "{}", "no file matches nav.csv"),
        (task("a", "chat", {"kind": "slack", "url": URL, "text": "${missing}"}), "{}", "cannot be written"),
        (task("a", "http", {"url": "/fees"}), "{}", "no address"),
        (task("a", "http", {"url": URL, "success": "${result.body.ok}"}), "{result: {body: {ok: false}}}", "rule"),
        (task("a", "bean"), "{}", "no address"),
        (task("a", "ftp", {"connection": "exchange", "action": "upload", "local": "a.csv"}), "{}", "no file matches"),
        (
            task("a", "ftp", {"connection": "exchange", "action": "download", "remote": "*"}),
            "{result: {files: []}}",
            "no file",
        ),
        (script("a", "true"), "{result: {exit_code: 2}}", "code 2"),
        (script("a", "true"), "{variables: {size: many}}", "cannot be kept"),
        (script("a", "true", inputs={"secrets": "key"}), "{}", "asks for the secret 'key'"),
        (script("a", "true", inputs={"env": '{"A=B": 1}'}), "{}", "cannot be an environment variable"),
        (script("a", "true", inputs={"cwd": "work"}), "{}", "no file matches work"),
        (script("a", "", inputs={"file": "bin/a.sh"}), "{}", "no file matches bin/a.sh"),
    ],
    ids=range(19),
)
def test_what_would_fail_a_real_run_fails_a_stubbed_one(folder, node, stub, cause):
    folder.write("job.bpmn", chain(node))
    folder.write("job.yaml", "parameters: {size: {type: integer}}")
    output = folder.fails(f"a: {{stubs: {{a: {stub}}}, expect: {{status: succeeded}}}}")
    assert "actual:   failed" in output and cause in output


def test_files_pass_from_stub_to_stub(folder):
    export = task("export", "sql", {"connection": "books", "sql": "select 1", "file": "nav_${run.business_date}.csv"})
    folder.write(
        "job.bpmn",
        chain(export, task("send", "ftp", {"connection": "exchange", "action": "upload", "local": "${name}"})),
    )
    folder.passes("""
        the same name: {variables: {name: nav_2025-01-15.csv}, stubs: {export: {}, send: {}}, expect: {ran: send}}
        another name:
          variables: {name: nav.csv}
          stubs: {export: {}, send: {}}
          expect: {status: failed, error_code: file_not_found}
    """)


@pytest.fixture
def service():
    """The paths that a real web server was asked for, and its address."""
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"rate": 7}')

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield asked, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_only_a_real_node_reaches_outside(folder, service):
    asked, url = service
    get = task("get", "http", {"url": f"{url}/rate"}, {"rate": "${result.body.rate}"})
    folder.write("job.bpmn", chain(get, extra=boundary("caught", "get", "<errorEventDefinition/>")))
    folder.write("channels.yaml", f"ops: {{type: webhook, url: '{url}/alert'}}")
    assert "get would reach outside" in folder.fails("a: {expect: {status: succeeded}}")  # which no boundary catches
    folder.write("job.bpmn", chain(get))
    folder.passes("a: {stubs: {get: {error: down}}, expect: {status: failed}}")
    assert asked == []
    folder.passes("a: {real: get, expect: {variables: {rate: 7}}}")
    assert asked == ["/rate"]


def test_real_nodes_read_what_stubs_wrote(folder, tmp_path):
    with sqlite3.connect(tmp_path / "real.db") as database:
        database.execute("create table price (cents integer)")
    folder.write("connections.yaml", f"""
        books: {{url: "sqlite://{tmp_path}/real.db"}}
        exchange: {{url: "ftp://us@127.0.0.1:9", password: "${{BATONFLOW_TESTS_UNSET}}"}}
    """)  # fmt: skip
    fetch = task("fetch", "ftp", {"connection": "exchange", "action": "download", "remote": "/out/p.csv"})
    read = script("read", 'echo "cents=$(cat p.csv)" > "$BATONFLOW_OUTPUT"')
    save = task("save", "sql", {"connection": "books", "sql": "insert into price values (:cents)"})
    folder.write("job.bpmn", chain(fetch, read, save))
    folder.write("job.yaml", "conditions: {up: {type: sql, connection: books, sql: select 1}}")
    folder.passes(
        "a: {stubs: {fetch: {files: {p.csv: '125'}}}, real: [read, save, up], expect: {variables: {cents: 125}}}"
    )
    assert database.execute("select cents from price").fetchall() == [(125,)]
    assert "needs $BATONFLOW_TESTS_UNSET" in folder.fails("a: {real: [fetch, up], expect: {status: failed}}")


def test_a_script_finds_only_what_it_would_on_a_server(folder):
    folder.write("a.sh", "true")
    folder.write("job.yaml", """
        steps:
          - {id: fetch, bash: fetch}
          - {id: file, type: script, language: bash, file: a.sh, cwd: .}
          - {id: use, bash: echo $TOTAL}
    """)  # fmt: skip
    test = "a: {stubs: {fetch: %s, use: {}}, real: file, expect: {status: succeeded}}"
    folder.passes(test % "{files: {a.sh: 'true'}}")
    assert "cannot read the script" in folder.fails(test % "{}")
    assert "not in its environment" in folder.fails(test % "{files: {a.sh: 'true'}, variables: {TOTAL: 1}}")


@pytest.mark.parametrize(
    ("url", "query", "right", "wrong"),
    [
        ("postgresql://db.invalid/a", "select count(*), max(n) as Most from t", "{count: 1, most: 2}", "{n: 1}"),
        ("sqlite:///a.db", "select count(*) from t", "{'count(*)': 1}", "{total: 1}"),
        ("oracle://db.invalid/a", 'select total, 1 as "one" from t', "{TOTAL: 1, one: 1}", "{total: 1}"),
    ],
)
def test_a_stub_has_the_columns_as_its_database_names_them(folder, url, query, right, wrong):
    folder.write("connections.yaml", f"books: {{url: '{url}'}}")
    folder.write("job.bpmn", chain(task("a", "sql", {"connection": "books", "sql": query, "shape": "row"})))
    test = "a: {stubs: {a: {result: %s}}, expect: {status: succeeded}}"
    folder.passes(test % right)
    assert "the query has no column" in folder.fails(test % wrong)


def test_a_stub_fails_only_as_its_node_can(folder):
    folder.write("job.yaml", f"""
        steps:
          - {{id: get, type: http, url: "{URL}", catch: []}}
          - {{id: post, type: http, url: "{URL}", method: POST, catch: []}}
    """)  # fmt: skip
    folder.passes("""
        a GET may be given up: {stubs: {get: {error: x, code: http_504}, post: {}}, expect: {status: succeeded}}
        a POST may have been done:
          stubs: {get: {}, post: {error: x, code: http_504}}
          expect: {status: running, error_code: unknown_outcome}
        a lost outcome is no error to catch:
          stubs: {get: {}, post: {error: x, code: unknown_outcome}}
          expect: {status: running, error_code: unknown_outcome}
        nor is a request that timed out:
          stubs: {get: {}, post: {error: x, code: timeout}}
          expect: {status: running, error_code: unknown_outcome}
    """)
    output = folder.fails("a: {stubs: {get: {error: down, code: 503}, post: {}}, expect: {status: succeeded}}")
    assert "no http node fails with the code 503" in output


def test_a_run_at_the_first_fire_has_its_triggers_variables(folder):
    folder.write("job.yaml", """
        parameters: {market: {type: string, value: none}}
        triggers:
          late: {type: cron, expression: 0 18 * * *, variables: {market: HK}}
          early: {type: cron, expression: 0 15 * * *, variables: {market: SH}}
        steps: [{type: noop}]
    """)  # fmt: skip
    folder.passes("""
        as scheduled: {expect: {variables: {market: SH}, started_at: "15:00"}}
        with its own: {variables: {market: SZ}, expect: {variables: {market: SZ}}}
        by hand: {at: "15:00", expect: {variables: {market: none}}}
    """)


def test_an_environments_tests_run_with_it(folder):
    folder.write("job.yaml", "steps: [{set: {place: '${market}'}}]\nparameters: {market: {type: string, value: SH}}")
    folder.write("environments/prod/job.yaml", "parameters: {market: {value: SZ}}")
    folder.write("environments/prod/job.test.yaml", "only there: {expect: {variables: {place: SH}}}")
    assert "1 passed" in folder.passes("a: {expect: {status: succeeded}}")
    assert "1 passed, 1 failed" in folder.fails("a: {expect: {status: succeeded}}", env="prod")


def test_a_secret_is_never_printed(folder):
    folder.write("job.bpmn", chain(task("get", "http", {"url": URL + "?key=${key}"})))
    folder.write("job.yaml", "parameters: {key: {type: secret, value: hunter2hunter2}}")
    output = folder.fails("a: {stubs: {get: {}}, expect: {inputs: {get: {url: x}}}}")
    assert "key=******" in output and "hunter2" not in output


def test_the_clock_waits_for_a_long_loop(folder):
    folder.write("job.bpmn", chain(task("work", loop=each("${items}", sequential=True)), task("last")))
    folder.passes(f"a: {{variables: {{items: {list(range(6000))}}}, expect: {{attempts: {{work: 6000, last: 1}}}}}}")


def test_nested_loops_take_nested_passes(folder):
    inner = script("work", "true", loop=each("${letters}", "letter", sequential=True))
    folder.write("job.bpmn", chain(subprocess("outer", inner, loop=each("${numbers}", sequential=True))))
    folder.passes("""
        a:
          variables: {numbers: [1, 2], letters: [a, b]}
          stubs: {work: {passes: [{}, {passes: [{}, {error: last}]}]}}
          expect: {status: failed, error: last, attempts: {work: 4}}
    """)


@pytest.mark.parametrize("seed", range(3))
def test_random_stubs_end_when_and_how_their_sum_says(folder, seed):
    chance, tests = random.Random(seed), {}
    retries = {f"n{number}": chance.randrange(3) for number in range(4)}
    options = {"retryDelay": "PT1M", "retryBackoff": 1, "timeout": "PT30M"}
    folder.write("job.bpmn", chain(*(script(id, "true", retries=count, **options) for id, count in retries.items())))
    for number in range(10):
        stubs, minutes, status = {}, 0, "succeeded"
        for node, count in retries.items():
            stubs[node] = []
            while status == "succeeded":
                takes, fails = chance.randrange(40), chance.random() < 0.2
                stubs[node].append({"takes": f"PT{takes}M"} | ({"error": "no"} if fails else {}))
                minutes += min(takes, 30)
                if takes < 30 and not fails:
                    break
                status, minutes = ("failed", minutes) if len(stubs[node]) > count else (status, minutes + 1)
        stubs = {node: each for node, each in stubs.items() if each}
        attempts = {node: len(each) for node, each in stubs.items()}
        expect = {"status": status, "attempts": attempts, "ended_at": f"{minutes // 60:02}:{minutes % 60:02}"}
        tests[f"t{number}"] = {"stubs": stubs, "variables": {"number": number}, "expect": expect}
    folder.passes(json.dumps(tests))


def test_a_caught_error_leaves_null_in_its_pass(folder):
    steps = """
        parameters: {total: {type: integer, value: 0}}
        steps:
          - {id: fetch, bash: "true"}
          - for_each: [visa, amex, jcb]
            collect: {counts: "${loaded}"}
            steps:
              - {type: load, connection: books, table: t, file: "${item}.csv", set: {loaded: "${result.rows}"},
                 catch: {file_not_found: []}}
              - set: {total: "${total + loaded}"}
    """
    folder.write("job.yaml", steps)
    folder.passes("""
        the second file is missing:
          stubs:
            fetch: {files: {visa.csv: "n\\n1\\n2\\n3", jcb.csv: "n\\n1"}}
            load: {passes: [{result: {rows: 3}}, {}, {result: {rows: 1}}]}
          expect: {variables: {total: 4, counts: [3, null, 1]}}
    """)
