"""Reports in a real Airflow: XCom, the notifier example, the links, and the page with its check of access."""

import json
import socketserver
import subprocess
import sys
import threading
from email import message_from_bytes
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import requests

from airflow_dataplex_lineage.demo.sandbox import IS_AIRFLOW_3
from airflow_dataplex_lineage.emulator import Emulator

pytestmark = pytest.mark.airflow
ROOT = Path(__file__).parents[2]
USERS = ("owner", "outsider", "no_xcom")

DAGS = """
import json
from pathlib import Path
from airflow_dataplex_lineage import task_reports
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.compat import DAG, AirflowFailException, BaseOperator
from airflow_dataplex_lineage.guard import guarded
from airflow_dataplex_lineage.links import ConsoleLink, ImpactReportLink
from airflow.providers.common.compat.sdk import task
from dags_examples.notify_on_block import check
from tests.report import samples

notify_on_block = check.dag


class Audit(BaseOperator):
    operator_extra_links = (ImpactReportLink(), ConsoleLink())

    def __init__(self, size, **kwargs):
        super().__init__(**kwargs)
        self.size = size

    def execute(self, context):
        if self.size is not None:
            impact = samples.wide(self.size) if self.size else samples.shop()
            task_reports.publish(impact, context, connection=ApiSession(Settings.resolve()), report_path=None)
            raise AirflowFailException("blocked")


with DAG("audits", schedule=None) as audits:
    Audit(task_id="shop", size=0)
    Audit(task_id="silent", size=None)
    Audit.partial(task_id="mapped").expand(size=[3, 5000])

    @task
    def own_xcom(ti=None):
        ti.xcom_push("impact", {"rows": 3})

    @task
    def own_xcom_then_audit(**context):
        context["ti"].xcom_push("impact", {"rows": 3})
        task_reports.publish(samples.shop(), context, connection=ApiSession(Settings.resolve()), report_path=None)

    @task
    def old_release(ti=None):
        for key in ("impact", "impact_page"):
            ti.xcom_push(key, json.loads((Path(samples.__file__).parent / f"format_1/xcom_{key}.json").read_text()))

    @task
    def drop():
        pass

    own_xcom(), own_xcom_then_audit(), old_release()
    guarded(drop(), targets=["shop.raw.orders_v1"])
"""

# Airflow 3's simple manager has no rights per DAG, so this one adds them as a production manager would.
AUTH_MANAGER = """
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager


class PerDag(SimpleAuthManager):
    def is_authorized_dag(self, *, method, user, access_entity=None, details=None):
        if user.username == "outsider":
            return not (details and details.id) or details.id == "notify_on_block"
        return user.username == "owner" or access_entity != DagAccessEntity.XCOM
"""

FAB_USERS = """
from airflow.models import DagBag
from airflow.providers.fab.auth_manager.cli_commands.utils import get_application_builder

DagBag().sync_to_db()
with get_application_builder() as builder:
    manager = builder.sm
    rights = {"owner": ["DAG:audits", "XComs"], "outsider": ["DAG:notify_on_block", "XComs"], "no_xcom": ["DAG:audits"]}
    for name, resources in rights.items():
        role = manager.add_role(name)
        for resource in [*resources, "Website", "Task Instances", "DAG Runs", "DAG Dependencies"]:
            manager.add_permission_to_role(role, manager.create_permission("can_read", resource))
        manager.add_user(name, name, name, f"{name}@example.com", role, name)
"""


class Mailbox(socketserver.StreamRequestHandler):
    """As much SMTP as a notifier needs."""

    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.mail.append(message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n"))))
            self.wfile.write(b"250 ok\r\n")


@pytest.fixture(scope="module")
def site(make_airflow):
    """Airflow's web server, after the DAGs have run."""
    with Emulator() as emulator, socketserver.TCPServer(("127.0.0.1", 0), Mailbox) as smtp:
        emulator.add_links([("shop.raw.orders_v1", "shop.mart.revenue")])
        smtp.mail = []
        threading.Thread(target=smtp.serve_forever, daemon=True).start()
        extra = {"disable_ssl": True, "disable_tls": True}
        connection = {"conn_type": "smtp", "host": "127.0.0.1", "port": smtp.server_address[1], "extra": extra}
        airflow = make_airflow(
            DATAPLEX_LINEAGE_EMULATOR_HOST=emulator.host,
            AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID="test-project",
            AIRFLOW__DATAPLEX_LINEAGE__LOCATION="us",
            AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE="lineage",
            AIRFLOW__OPENLINEAGE__DISABLED="True",
            AIRFLOW_CONN_SMTP_DEFAULT=json.dumps(connection),
            PYTHONPATH=str(ROOT),
        )
        airflow.run_dags(DAGS)
        smtp.shutdown()
    add_users(airflow)
    with airflow.web_server() as server:
        airflow.wait_for(airflow.is_serving, "starting", [server])
        [(run_id,)] = airflow.query("SELECT run_id FROM dag_run WHERE dag_id = 'audits'")
        sessions = {user: sign_in(airflow.url, user) for user in USERS} | {"anonymous": requests.Session()}
        yield SimpleNamespace(airflow=airflow, url=airflow.url, run_id=run_id, sessions=sessions, mail=smtp.mail)


def add_users(airflow):
    if IS_AIRFLOW_3:
        (airflow.home / "config").mkdir(exist_ok=True)
        (airflow.home / "config/per_dag.py").write_text(AUTH_MANAGER)
        passwords = airflow.home / "simple_auth_manager_passwords.json.generated"
        passwords.write_text(json.dumps({user: user for user in USERS}))
        airflow.environment["AIRFLOW__CORE__AUTH_MANAGER"] = "per_dag.PerDag"
        airflow.environment["AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS"] = ",".join(f"{user}:viewer" for user in USERS)
    else:
        airflow.environment["AIRFLOW__API__AUTH_BACKENDS"] = "airflow.api.auth.backend.session"
        airflow.environment["AIRFLOW__FAB__AUTH_RATE_LIMITED"] = "False"  # The tests sign in more than 5 times in 40 s.
        with airflow.start(["-c", FAB_USERS]) as process:
            airflow.wait_for(lambda: process.poll() is not None, "adding users", [process])


def sign_in(url, user):
    session, login = requests.Session(), {"username": user, "password": user}
    if IS_AIRFLOW_3:
        session.cookies["_token"] = session.post(f"{url}/auth/token", json=login).json()["access_token"]
    else:
        token = session.get(f"{url}/login/").text.partition('name="csrf_token"')[2].partition('value="')[2]
        session.post(f"{url}/login/", data=login | {"csrf_token": token.partition('"')[0]}, allow_redirects=False)
    return session


def page(site, user="owner", **query):
    query = {"dag_id": "audits", "run_id": site.run_id, "task_id": "shop"} | query
    return site.sessions[user].get(f"{site.url}/dataplex-lineage/report", params=query, allow_redirects=False)


def links(site, task_id):
    task = f"{site.url}/api/v{2 if IS_AIRFLOW_3 else 1}/dags/audits/dagRuns/{site.run_id}/taskInstances/{task_id}"
    answer = site.sessions["owner"].get(f"{task}/links").json()
    return answer.get("extra_links", answer)


def test_a_failed_task_leaves_its_summary_in_xcom_and_its_verdict_in_the_log(site):
    assert site.airflow.task_states("audits")["shop"] == "failed"
    assert site.airflow.xcom("audits", "shop")["counts"]["certain"] == 5
    assert "BLOCKED: 5 consumers depend on" in site.airflow.log.read_text()


def test_the_example_mails_the_summary_through_a_standard_notifier(site):
    [mail] = site.mail
    body = mail.get_payload(0).get_payload(decode=True).decode()
    assert "Blocked: 1 consumer depends on" in body
    assert "bigquery:shop.mart.revenue" in body


def test_the_links_of_a_failed_task_lead_to_its_report_and_to_the_console(site):
    found = links(site, "shop")
    assert "bigquery:shop.mart.daily_revenue" in site.sessions["owner"].get(site.url + found["Impact report"]).text
    assert found["BigQuery console"] == (
        "https://console.cloud.google.com/bigquery?project=shop&p=shop&d=raw&page=table&t=orders"
    )
    assert not links(site, "silent")["BigQuery console"]


def test_each_mapped_instance_has_its_own_page_and_a_large_one_says_what_was_cut(site):
    small, large = (page(site, task_id="mapped", map_index=index).text for index in (0, 1))
    assert "3 consumers depend" in small
    assert "Not shown here" not in small
    assert "4,286 consumers depend" in large
    assert "Not shown here: 4,000 more consumers. To keep every row" in large


def test_a_guarded_task_of_any_operator_has_a_link_to_its_report_and_other_tasks_have_none(site):
    assert "shop.mart.revenue" in site.sessions["owner"].get(site.url + links(site, "drop")["Impact report"]).text
    assert not links(site, "own_xcom")["Impact report"]


@pytest.mark.parametrize(
    ("query", "status", "message"),
    [
        ({"task_id": "silent"}, 404, "Try 1 made no audit"),
        ({"task_id": "own_xcom"}, 404, "The task has an XCom called impact, but that is not a report."),
        ({"run_id": "deleted"}, 404, "Its run may have been deleted"),
        ({"task_id": "mapped"}, 404, "For a mapped task, open one of its instances."),
        ({"task_id": None}, 400, "This address names no task"),
    ],
)
def test_a_page_with_no_report_says_why(site, query, status, message):
    answer = page(site, **query)
    assert (answer.status_code, message in answer.text) == (status, True)


def test_an_audit_leaves_a_task_s_own_xcom_called_impact_and_still_has_its_page(site):
    assert site.airflow.xcom("audits", "own_xcom_then_audit") == {"rows": 3}
    assert "5 consumers depend" in page(site, task_id="own_xcom_then_audit").text


def test_the_xcoms_of_release_0_1_open_whole(site):
    text = page(site, task_id="old_release").text
    assert "22 consumers depend" in text
    assert "Not shown here" not in text


def sign_in_by_form(tab, user):
    tab.fill("input[name=username]", user)
    tab.fill("input[name=password]", user)
    tab.press("input[name=password]", "Enter")


def test_a_link_opened_while_signed_out_leads_through_sign_in_to_the_report_of_the_named_try(site, tab):
    tab.goto(site.url + links(site, "shop")["Impact report"])
    sign_in_by_form(tab, "owner")
    assert tab.inner_text(".badge") == "BLOCKED"
    assert tab.locator("#task b").all_text_contents() == ["audits", site.run_id, "shop", "1", "failed"]


def test_a_viewer_who_may_not_read_the_dag_is_told_so_and_sees_no_report(site, tab):
    tab.goto(site.url + links(site, "shop")["Impact report"])
    sign_in_by_form(tab, "outsider")
    tab.get_by_text("You may not read this report" if IS_AIRFLOW_3 else "Access is Denied").first.wait_for()
    assert "shop.raw.orders" not in tab.content()


@pytest.mark.skipif(IS_AIRFLOW_3, reason="Airflow 3 has the tab.")
def test_airflow_2_s_page_of_a_guarded_task_has_a_button_that_opens_the_report(site, tab):
    tab.goto(f"{site.url}/login/")
    sign_in_by_form(tab, "owner")
    tab.wait_for_url("**/home")
    tab.goto(f"{site.url}/dags/audits/grid?{urlencode({'dag_run_id': site.run_id, 'task_id': 'drop'})}")
    tab.click("a[href*=dataplex-lineage]:has-text('Impact report')")
    assert "shop.mart.revenue" in tab.inner_text(".next")


@pytest.mark.parametrize("user", ["anonymous", "outsider", "no_xcom"])
def test_only_those_who_may_read_the_xcoms_of_that_dag_get_the_report(site, user):
    assert page(site).status_code == 200
    assert page(site, user).status_code in (302, 307, 403)
    for dag_id in ("audits", "", "~", None, ["audits", "notify_on_block"], ["notify_on_block", "audits"]):
        assert "shop.raw.orders" not in page(site, user, dag_id=dag_id).text


def test_a_user_who_is_kept_out_of_one_dag_still_gets_the_reports_of_their_own(site):
    [(run_id,)] = site.airflow.query("SELECT run_id FROM dag_run WHERE dag_id = 'notify_on_block'")
    assert "shop.mart.revenue" in page(site, "outsider", dag_id="notify_on_block", run_id=run_id, task_id="check").text


@pytest.mark.skipif(not IS_AIRFLOW_3, reason="Airflow 2 has no tabs for plugins.")
def test_the_tab_on_the_task_instance_shows_the_report(site, tab):
    tab.context.add_cookies([{"name": "_token", "value": site.sessions["owner"].cookies["_token"], "url": site.url}])
    tab.set_default_timeout(60_000)
    # Asked for a log that it lacks, Airflow calls the worker's log server, and there is none here.
    tab.route(lambda url: "/logs/" in url, lambda route: route.abort())
    tab.goto(f"{site.url}/dags/audits/runs/{site.run_id}/tasks/shop/plugin/impact")
    report = tab.frame_locator("iframe[title=Impact]")
    report.locator("#rows tr", has_text="staging.orders").click()
    assert "DAG shop_nightly" in report.locator("#details").inner_text()


def test_loading_the_plugin_and_the_links_imports_no_web_framework_and_no_renderer():
    code = (
        "import sys, airflow_dataplex_lineage.compat as compat; compat.AirflowPlugin, compat.BaseOperatorLink; "
        "before = set(sys.modules); import airflow_dataplex_lineage.plugin, airflow_dataplex_lineage.links; "
        "print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()[-1].split()
    assert "airflow_dataplex_lineage.plugin" in loaded
    assert [name for name in loaded if not name.startswith("airflow_dataplex_lineage.") or ".report." in name] == []


@pytest.mark.skipif(not IS_AIRFLOW_3, reason="The page is only on Airflow 3.")
def test_the_verdicts_page_shows_only_the_dags_that_its_viewer_may_read(site):
    def verdicts(user, **query):
        return site.sessions[user].get(f"{site.url}/dataplex-lineage/verdicts", params=query, allow_redirects=False)

    assert "audits / drop" in verdicts("owner").text
    limited = verdicts("outsider").text
    assert "notify_on_block / " in limited
    assert "audits / " not in limited
    assert "stops 1 of 1 audited task" in limited
    assert "login?next=%2Fdataplex-lineage%2Fverdicts" in verdicts("anonymous").headers["location"]
    refused = verdicts("owner", since="<script>alert(1)")
    assert refused.status_code == 400
    assert "<script>alert" not in refused.text
