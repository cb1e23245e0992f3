// A shared library that is no plug-in.
extern const int nothing;
const int nothing = 0;
