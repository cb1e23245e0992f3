// The ways to read a text file's lines as labels. Each gives them in order of their numbers, and
// gives none if the lines are not of its form.
#ifndef CLI_LABELS_LABEL_LINES_H
#define CLI_LABELS_LABEL_LINES_H

#include "labels/label_list.h"

// A table whose heading names its columns, such as `index,mid,display_name`.
label_list labels_by_heading(const label_list *lines);

// The `names` of a YOLO data set: `names: [cat, dog]`, or `- cat` on each line below that key.
label_list labels_by_yaml_list(const label_list *lines);

// Lines such as `7,cat`, `cat,7`, `7 cat` or `cat 7`, if the numbers can be those of the classes.
label_list labels_by_number(const label_list *lines, size_t classes);

// Names alone, numbered by their places. Any lines are of this form.
label_list labels_by_place(const label_list *lines, size_t classes);

#endif
