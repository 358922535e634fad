"""What SIGHUP does."""

import signal
from contextlib import ExitStack

import pytest
from certificates import Authority, free_address
from network import Site, stalled_stream
from programs import BIN, assert_refused, run, wait_until


def reload(daemon):
    done = daemon.log.read_text().count("reloaded on SIGHUP")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.answers() and daemon.log.read_text().count("on SIGHUP") > done)


def warnings(daemon):
    return "\n".join(daemon.json("status")["warnings"])


@pytest.mark.parametrize("inherited", [signal.SIG_DFL, signal.SIG_IGN], ids=["plain", "nohup"])
def test_it_opens_the_audit_log_again_and_the_daemon_serves_on(start, folder, inherited):
    (folder / "sm4d.toml").write_text("audit.file = 'audit'")
    flags = "--config", folder / "sm4d.toml"
    daemon = start(*flags, preexec_fn=lambda: signal.signal(signal.SIGHUP, inherited))
    older = (folder / "audit").rename(folder / "audit.1")
    reload(daemon)
    daemon.ctl("key", "create", "k")
    assert "CreateKey" in (folder / "audit").read_text()
    assert daemon.json("audit", "verify", older, folder / "audit")["first_entry"] == 1
    daemon.stop()


def test_it_takes_up_new_tls_files(start, folder):
    def settings(authority):
        cert, key = authority.issue(f"by-{authority.name}")
        (folder / "sm4d.toml").write_text(f"tls = {{cert = '{cert}', key = '{key}'}}")

    old, new, address = Authority(folder, "old"), Authority(folder, "new"), free_address()
    settings(old)
    daemon = start("--config", folder / "sm4d.toml", "--listen", address)

    def vouches(authority):
        reach = "--server", address, "--ca-file", authority.file
        return run(BIN / "sm4ctl", *reach, "health").returncode == 0

    assert (vouches(old), vouches(new)) == (True, False)
    settings(new)
    reload(daemon)
    wait_until(lambda: vouches(new))
    assert "restart" not in warnings(daemon)


def test_it_takes_up_what_it_can_and_names_what_needs_a_restart(start, folder):
    site = Site(start, folder, "limits.streams = 8")
    app = site.caller("app", "encrypt k")
    limits = "limits = {streams = 8, caller_percent = 25}\n"
    site.settings.write_text(limits + "audit.rotate_size = '1KiB'\ncpu.threads = 7")
    reload(site.daemon)
    assert "restart sm4d to take up the changes to cpu.threads\n" in warnings(site.daemon) + "\n"
    wait_until(lambda: site.daemon.ctl("status") and list(site.audit.parent.glob("audit-*")))

    site.settings.write_text("\nlimits.caller_percent = 0")
    reload(site.daemon)
    assert "old settings stay in use" in warnings(site.daemon)
    assert "line 2" in site.daemon.log.read_text()
    with ExitStack() as stack:
        for _ in range(2):
            stalled_stream(stack, app)
        assert_refused(app.attempt("encrypt", "--key", "k"), "share is 2")

    site.settings.write_text(limits)
    reload(site.daemon)
    assert not any(word in warnings(site.daemon) for word in ("restart", "settings"))
