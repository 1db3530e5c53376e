package patchsum

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

const (
	header = "diff --git a/f b/f\nindex 1111111..2222222 100644\n--- a/f\n+++ b/f\n"
	edit   = header + "@@ -1,4 +1,5 @@\n one\n two\n-old\n+lock\n+write\n three\n"
	binA   = "diff --git a/i b/i\nindex 1111111..2222222 100644\nBinary files a/i and b/i differ\n"
	empty  = "diff --git a/n b/n\nnew file mode 100644\nindex 0000000..e69de29\n"
)

func TestWhatARebaseMayChange(t *testing.T) {
	for name, pair := range map[string][2]string{
		"line numbers and distant context": {edit, header + "@@ -9,4 +9,5 @@ func\n other\n two\n-old\n+lock\n+write\n three\n"},
		"the name of an edited file":       {edit, strings.ReplaceAll(edit, "/f", "/g")},
		"the length of ids":                {binA, strings.ReplaceAll(binA, "2222222", "222222233")},
		"the alignment": {header + "@@ -1,3 +1,5 @@\n a\n+}\n+b\n }\n c\n",
			header + "@@ -1,3 +1,5 @@\n a\n }\n+b\n+}\n c\n"},
		"whether a rename is detected": {
			"diff --git a/f b/g\nsimilarity index 100%\nrename from f\nrename to g\n",
			"diff --git a/f b/f\ndeleted file mode 100644\n@@ -1 +0,0 @@\n-x\ndiff --git a/g b/g\nnew file mode 100644\n@@ " +
				"-0,0 +1 @@\n+x\n",
		},
	} {
		assert.NotZero(t, Of(pair[0]), name)
		assert.Equal(t, Of(pair[0]), Of(pair[1]), name)
	}
}

func TestWhatItMayNot(t *testing.T) {
	for name, pair := range map[string][2]string{
		"white space":            {edit, strings.Replace(edit, "+lock", "+ lock", 1)},
		"the order of lines":     {edit, strings.Replace(edit, "+lock\n+write", "+write\n+lock", 1)},
		"the place of the edit":  {edit, strings.Replace(edit, " three", " four", 1)},
		"an empty file":          {edit, edit + empty},
		"the name of a new file": {empty, strings.ReplaceAll(empty, "/n", "/m")},
		"a mode":                 {edit, edit + "diff --git a/g b/g\nold mode 100644\nnew mode 100755\n"},
		"binary content":         {binA, strings.ReplaceAll(binA, "2222222", "3333333")},
		"the last line ending":   {header + "@@ -1 +1 @@\n-a\n+b\n", header + "@@ -1 +1 @@\n-a\n+b\n\\ No newline at end of file\n"},
		"a line like a header":   {header + "@@ -1 +1 @@\n--- a\n+++ b\n", header + "@@ -1 +1 @@\n--- a\n+++ c\n"},
	} {
		assert.NotEqual(t, Of(pair[0]), Of(pair[1]), name)
	}
}

func TestWithin(t *testing.T) {
	base := header + "@@ -1,6 +1,8 @@\n one\n two\n-old\n+lock\n+write\n three\n four\n+more\n five\n" + binA + empty
	assert.True(t, Within(Of(edit), base))
	assert.True(t, Within(Of(edit+empty), base))
	assert.False(t, Within(-Of(edit), base), "an edit that is undone")
	assert.False(t, Within(Of(strings.Replace(edit, "lock", "open", 1)), base))
}
