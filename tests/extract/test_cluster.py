"""Dask, object storage and torchrun, all on loopback."""

import json
import subprocess
import sys
import threading
import time

import psutil
import pytest
from distributed import Client

from clips import assert_same_clips
from tats.errors import TatsError
from tats.extract import Execution, extract
from tats.extract.engine.cluster import local_cluster
from tats.store import open_store, verify_store
from tats.train import evaluate, train


@pytest.mark.slow
def test_a_cluster_stays_on_loopback_and_survives_a_killed_worker(videos, store, tmp_path, backbone):
    with local_cluster(Execution(workers=2, device="cpu")) as cluster, Client(cluster) as client:
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        listening = [link for member in family for link in member.net_connections() if link.status == "LISTEN"]
        assert listening and {link.laddr.ip for link in listening} == {"127.0.0.1"}
        victim = psutil.Process(next(iter(client.run(lambda: __import__("os").getpid()).values())))

        def kill_after_first_commit():
            while not list(tmp_path.glob("s/features/tokens-*/index/*.parquet")):
                time.sleep(0.01)
            victim.kill()

        threading.Thread(target=kill_after_first_commit, daemon=True).start()
        report = extract(
            videos, tmp_path / "s", backbone=backbone, scheduler=cluster.scheduler_address, segment_clips=2
        )
        assert not victim.is_running()
    assert (report.extracted, report.failed) == (24, [])
    assert_same_clips(open_store(tmp_path / "s"), open_store(store))


def test_workers_and_a_scheduler_together_are_refused():
    with pytest.raises(TatsError, match="only one"):
        Execution(workers=2, scheduler="tcp://127.0.0.1:1")


@pytest.mark.slow
def test_a_store_works_on_s3(few, tmp_path, backbone, monkeypatch):
    import fsspec
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "test")
        bucket = fsspec.filesystem("s3")
        bucket.mkdir("clips")
        url = "s3://clips/squares"
        assert [extract(few, url, backbone=backbone).extracted for _ in range(2)] == [4, 0]
        extract(few, tmp_path / "s", backbone=backbone)
        assert_same_clips(open_store(url), open_store(tmp_path / "s"))
        assert train(url, tmp_path / "run", episodes=2).episodes == 2
        bucket.rm_file(next(path for path in bucket.find("clips") if "codes/c." in path))
        assert len(verify_store(url, repair=True).damage[0].ids) == 4
        assert extract(few, url, backbone=backbone).extracted == 4 and verify_store(url).ok
    finally:
        server.stop()


@pytest.mark.slow
def test_torchrun_gives_each_rank_its_own_episodes(store, tmp_path, monkeypatch):
    script = tmp_path / "spy.py"
    script.write_text(
        "import json, os, tats.cli\n"
        "from tats.train.trainer import Trainer\n"
        "real = Trainer.train\n"
        "def spy(self, **options):\n"
        "    real(self, **options)\n"
        "    seen = [self.episode(step).clips.tolist() for step in range(self.schedule.steps)]\n"
        "    weights = sum(float(weight.detach().sum()) for weight in self.model.parameters())\n"
        "    json.dump([seen, weights], open(f'rank{self.ranks.rank}.json', 'w'))\n"
        "Trainer.train = spy\n"
        "tats.cli.main()\n"
    )
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "--"]
    arguments = ["train", "--store", store, "--run", "run", "--episodes", "6", "--device", "cpu", "--json"]
    done = subprocess.run([sys.executable, *launch, script, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (first, first_weights), (second, second_weights) = (
        json.loads((tmp_path / f"rank{n}.json").read_text()) for n in (0, 1)
    )
    assert len({tuple(episode) for episode in first + second}) == 6 and first_weights == second_weights
    assert json.loads(done.stdout)["episodes"] == 6
    assert evaluate(store, tmp_path / "run", episodes=100).accuracy > 50
