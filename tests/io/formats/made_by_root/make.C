// Writes what uproot cannot: root -b -q make.C
// Each tree has four events of three hits, with x = 10 * event + hit + 0.25, y = x + 100 and z = x - 200.
void fill_rows(TTree &tree, double shift, bool with_event) {
  int event;
  double x, y, z;
  if (with_event) tree.Branch("event", &event);
  tree.Branch("x", &x), tree.Branch("y", &y), tree.Branch("z", &z);
  for (int row = 0; row < 12; row++) {
    event = row / 3, x = 10 * event + row % 3 + 0.25 + shift, y = x + 100, z = x - 200;
    tree.Fill();
  }
}

void fill_arrays(const char *name, const char *x_leaf, const char *y_leaf, const char *z_leaf) {
  int n = 3;
  double x[8] = {}, y[8] = {};
  float z[8] = {};
  TTree tree(name, "");
  tree.Branch("n", &n), tree.Branch("x", x, x_leaf), tree.Branch("y", y, y_leaf), tree.Branch("z", z, z_leaf);
  for (int event = 0; event < 4; event++) {
    for (int hit = 0; hit < 3; hit++) x[hit] = 10 * event + hit + 0.25, y[hit] = x[hit] + 100, z[hit] = x[hit] - 200;
    tree.Fill();
  }
  tree.Write();
}

void fill_numbers(TTree &tree) {
  int event;
  tree.Branch("event", &event);
  for (int row = 0; row < 12; row++) event = row / 3, tree.Fill();
}

void write_numbers() { TTree tree("numbers", ""); fill_numbers(tree); tree.Write(); }

struct Note : TObject {  // has no dictionary, so that nobody can read it back
  ClassDef(Note, 1)
};

void write_annotated(TTree &tree) { tree.GetUserInfo()->Add(new Note()); tree.Write(); }

void make() {
  { TFile file("friend.root", "recreate"); write_numbers(); }
  TFile file("trees.root", "recreate");
  write_numbers();
  for (double shift : {0, 1000}) { TTree tree("cycles", ""); fill_rows(tree, shift, true); tree.Write(); }
  { TTree tree("near_friend", ""); fill_rows(tree, 0, false); tree.AddFriend("numbers"); tree.Write(); }
  { TTree tree("far_friend", ""); fill_rows(tree, 0, false); tree.AddFriend("numbers", "friend.root"); file.cd(); tree.Write(); }
  file.cd();
  { TTree tree("annotated", ""); fill_rows(tree, 0, true); write_annotated(tree); }
  { TTree tree("annotated_with_friend", ""); fill_rows(tree, 0, false); tree.AddFriend("numbers"); write_annotated(tree); }
  { TTree tree("indexed", ""); fill_numbers(tree); tree.BuildIndex("event"); write_annotated(tree); }
  { TTree tree("indexed_friend", ""); fill_rows(tree, 0, false); tree.AddFriend("indexed"); tree.Write(); }
  fill_arrays("packed", "x[n]/d[0,0,12]", "y[n]/d[0,1000,20]", "z[n]/f[-256,256,16]");
  fill_arrays("packed_and_padded", "x[8]/d", "y[8]/d[0,1000]", "z[8]/f[-256,256,16]");
}
