from chaoskube_faults._kube import Query, View, kube, objects


def test_an_unlisted_query_tells_its_listener_and_holds_nothing(cluster, ns):
    heard, query = [], Query(kube.CONFIG_MAPS, ns, "told", listed=False)
    cluster.create(kube.CONFIG_MAPS, "before", {"told": "yes"})
    with View(cluster.api, query, listener=lambda item, _: heard.append(objects.name_of(item))) as view:
        cluster.create(kube.CONFIG_MAPS, "during", {"told": "yes"})
        assert view.until(lambda _: heard == ["before", "during"], 30)
        assert view.lists() == [[]]
