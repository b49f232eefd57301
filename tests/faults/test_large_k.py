"""The seeding at large k, whose sample lives on the workers."""

from dkmeans import KMeans
from tests.faults.cluster import Cluster, assert_same_fit, noise

FIT = {"n_clusters": 600, "max_iter": 2, "random_state": 0}


def test_workers_that_die_while_the_centers_grow_change_no_result(tmp_path):
    store = tmp_path / "rows.zarr"
    expected = KMeans(**FIT).fit(noise(store))
    with Cluster(tmp_path) as cluster:
        cluster.add_workers(3)
        with cluster.client(3):
            cluster.set_trap("revise")
            cluster.set_trap("candidates")
            model = KMeans(**FIT).fit(store)
        assert not cluster.traps_left()
    assert_same_fit(model, expected)
