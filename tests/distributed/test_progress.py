from jupyter_client import KernelManager


def test_a_notebook_gets_a_bar_unless_it_declines(scenes, tmp_path):
    code = f"""
import infocons_dist as ic
from tests.distributed.spots import SpotFinder
for progress in (False, True):
    ic.Cluster(workers=0).sweep(SpotFinder(), {str(scenes)!r}, progress=progress)
"""
    kernel, messages = KernelManager(transport="ipc", connection_file=str(tmp_path / "k.json")), []
    kernel.start_kernel()
    client = kernel.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        client.execute_interactive(code, output_hook=messages.append, timeout=120)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    frames = [message for message in messages if message["msg_type"].endswith("display_data")]
    assert [frame["msg_type"] for frame in frames].count("display_data") == 1
    assert frames[-1]["content"]["data"]["text/html"] == '<progress value="60" max="60"></progress> 60 of 60 scenes'
