"""The images that the sandbox brings."""

from support.cluster import eventually


def test_wget_in_the_web_image_takes_a_name_and_a_timeout(cluster):
    def wget(host):
        script = f"busybox wget -T 2 -qO- http://{host} 2>&1; echo $?"
        return cluster.kubectl("exec", "caller", "--", "sh", "-c", script)

    cluster.pod("caller", app="web")
    cluster.service()
    cluster.ready()
    eventually(lambda: wget("web"), "web\n0\n")
    assert wget("absent") == "wget: bad address 'absent'\n1\n"
