/* A few calls for an inlining policy to decide on. */

static int clamp(int value, int low, int high) {
  return value < low ? low : value > high ? high : value;
}

static int checksum(const unsigned char *bytes, int count) {
  int sum = 0;
  for (int i = 0; i < count; i++)
    sum = sum * 31 + bytes[i];
  return sum;
}

int percent(int value) { return clamp(value, 0, 100); }

int bucket(const unsigned char *key, int length, int buckets) {
  return clamp(checksum(key, length), 0, buckets - 1);
}

int same(const unsigned char *first, const unsigned char *second, int length) {
  return checksum(first, length) == checksum(second, length);
}
