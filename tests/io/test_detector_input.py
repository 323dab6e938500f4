"""The tables that a detector file names, as people save them."""

import pytest

import trackfit as tf

MAP = "[field]\nmap = 'table.csv'"
GAS = "field.uniform = 1\n[gas]\nresolution = 1\nspacing = 5\nspecies = 'alpha'\nstopping_power = 'table.csv'"


def load(folder, keys, table):
    (folder / "table.csv").write_text(table, encoding="utf-8", newline="")
    (folder / "mine.toml").write_text(keys)
    return tf.load_detector(folder / "mine.toml")


@pytest.mark.parametrize(
    "table",
    [
        "# a dipole\nz,by\n500,0\n600,1.25  # the peak\n700,0.5\n",
        "\ufeffDipole, measured in 2 runs;\r\nZ;By\r\n;\r\n500;0\r\n600;1,25\r\n\r\n700;0,5\r\n",
        "z\tB_y\n500\t0\n600\t1.25\n700\t0.5",
        "  z   by\n500   0\n600   1.25\n700   0.5\n",
        "z [cm],By (G)\n50,0\n60,12500\n70,5000\n",
        ",z,by,Remarks\n,500,0,edge\n,600,1.25,peak\n,700,0.5,\n",
    ],
)
def test_a_field_map_reads_alike_in_any_layout(tmp_path, table):
    assert load(tmp_path, MAP, table).field.map == {"z": (500, 600, 700), "by": (0, 1.25, 0.5)}


@pytest.mark.parametrize(
    "table",
    [
        "kinetic_energy_MeV,alpha\n0.5,2100.5\n10,480\n",
        "Stopping powers\nKinetic energy [MeV];ALPHA [MeV cm²/g]\n0,5;2100,5\n;\n10;480\n",
    ],
)
def test_stopping_powers_read_alike_in_any_layout(tmp_path, table):
    assert load(tmp_path, GAS, table).gas.stopping_power == {"kinetic_energy_mev": (0.5, 10), "alpha": (2100.5, 480)}


@pytest.mark.parametrize(
    ("keys", "table", "message"),
    [
        (MAP, "z,by\n500,0.5\n600,\n", 'field.map: .*"by" has no finite number in data row 2'),
        (MAP, "z,by [A/m]\n500,0\n600,1\n", '"A/m" is not a unit for by'),
        (MAP, "z,by,By [T]\n500,0,0\n600,1,1\n", "both give by"),
        (GAS, "kinetic_energy_MeV,alpha\n", "gas.stopping_power: .*no rows"),
        (GAS, "kinetic_energy_keV,alpha\n1,2\n3,4\n", "needs a column kinetic_energy_MeV"),
        (GAS, "kinetic_energy_MeV,alpha [keV/um]\n1,2\n3,4\n", 'no column "alpha"'),
    ],
)
def test_faults_are_named(tmp_path, keys, table, message):
    with pytest.raises(tf.TrackfitError, match=message):
        load(tmp_path, keys, table)
