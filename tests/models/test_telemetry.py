import socket
import subprocess
import sys

PROBE = """
import silobuzz.models.sentence_encoder
from huggingface_hub import constants
print(constants.HF_HUB_DISABLE_TELEMETRY)
"""


def test_the_model_libraries_report_to_nobody(tmp_path):
    """onnxruntime makes a device id and an upload queue in the home directory on import."""
    with socket.create_server(("127.0.0.1", 0)) as dead_end:
        proxy = f"http://127.0.0.1:{dead_end.getsockname()[1]}"
        probed = subprocess.run(
            [sys.executable, "-B", "-c", PROBE],
            env={"HOME": str(tmp_path), "https_proxy": proxy, "HTTPS_PROXY": proxy},
            capture_output=True,
            text=True,
            check=True,
        )
    assert list(tmp_path.iterdir()) == []
    assert probed.stdout == "True\n"
