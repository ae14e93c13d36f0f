// Replaces each pixel by the median of the 3x3 window around it, which removes specks and keeps edges.

uchar median_of_nine(uchar window[9]) {
  for (int sorted = 1; sorted < 9; sorted++) {
    for (int at = sorted; at > 0 && window[at - 1] > window[at]; at--) {
      uchar larger = window[at - 1];
      window[at - 1] = window[at];
      window[at] = larger;
    }
  }
  return window[4];
}

kernel void median_filter(global const uchar *noisy, global uchar *clean, int side) {
  int x = get_global_id(0), y = get_global_id(1);
  uchar window[9];
  for (int i = 0; i < 9; i++) {
    int column = clamp(x + i % 3 - 1, 0, side - 1), row = clamp(y + i / 3 - 1, 0, side - 1);
    window[i] = noisy[row * side + column];
  }
  clean[y * side + x] = median_of_nine(window);
}
