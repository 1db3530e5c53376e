package workflow_test

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul/longhaul/workflow"
)

func files(pairs ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		fsys[pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return fsys
}

func open(t *testing.T, fsys fs.FS, cfg workflow.Config) *workflow.Workflow {
	w, err := workflow.New(fsys, &cfg)
	require.NoError(t, err)
	return w
}

// read returns TODO.md's counts, and what a model is shown of it.
func read(t *testing.T, fsys fs.FS, maxChars int) (workflow.Tracker, string) {
	w := open(t, fsys, workflow.Config{MaxChars: maxChars})
	status, err := w.Status(t.Context())
	require.NoError(t, err)
	trackers, err := w.Trackers(t.Context())
	require.NoError(t, err)
	_, body, _ := strings.Cut(trackers, "<tracker>\n")
	return status.Todo, strings.TrimSuffix(body, "</tracker>")
}

const tracker = "# To do 🧾\n" +
	"- [ ] dash\n* [ ] star\n+ [x] plus\n\t- [X] nested\n1. [ ] numbered\n2) [x] paren\n> - [ ] quoted\n- [] hasty\n-[x] cramped\n- [ ]\n" +
	"- [x](https://example.com) a link\n- [1] a footnote\n- no box\n\n" +
	"````md\n# no heading\n```\n- [ ] fenced\n````\n" +
	"  ~~~\n- [x] fenced\n  ~~~\n<!--\n- [ ] a template\n-->\n```inline``` is no fence\n- [ ] café\n"

func inUTF16(order binary.AppendByteOrder, s string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestTrackersAsPeopleSaveThem(t *testing.T) {
	crlf := strings.ReplaceAll(tracker, "\n", "\r\n")
	for name, fsys := range map[string]fstest.MapFS{
		"plain":            files("TODO.md", tracker),
		"lower case":       files("todo.md", tracker),
		"both cases":       files("TODO.MD", "other", "TODO.md", tracker, "todo.md", "other"),
		"BOM and CRLF":     files("TODO.md", "\uFEFF"+crlf),
		"CR":               files("TODO.md", strings.ReplaceAll(tracker, "\n", "\r")),
		"no final newline": files("TODO.md", strings.TrimSuffix(tracker, "\n")),
		"UTF-16LE":         files("TODO.md", inUTF16(binary.LittleEndian, "\uFEFF"+crlf)),
		"UTF-16BE, no BOM": files("TODO.md", inUTF16(binary.BigEndian, tracker)),
		"a link inside": {
			"TODO.md": {Mode: fs.ModeSymlink, Data: []byte("docs/../docs/list.md")}, "docs/list.md": {Data: []byte(tracker)},
		},
	} {
		counts, shown := read(t, fsys, 0)
		assert.Equal(t, workflow.Tracker{Present: true, Lines: 28, Open: 7, Done: 4}, counts, name)
		assert.Equal(t, tracker, shown, name)
	}
	_, shown := read(t, files("TODO.md", "- [ ] caf\xE9 \x805\x97\n"), 0)
	assert.Equal(t, "- [ ] café €5—\n", shown, "Windows-1252")
}

func TestWhatIsNoTracker(t *testing.T) {
	link := func(target string) *fstest.MapFile {
		return &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
	}
	for name, fsys := range map[string]fstest.MapFS{
		"a link out":          {"TODO.md": link("../secret")},
		"an absolute link":    {"TODO.md": link("/secret"), "secret": {}},
		"through a directory": {"TODO.md": link("up/secret"), "up": link("..")},
		"a loop":              {"TODO.md": link("TODO.md")},
		"a pipe":              {"TODO.md": {Mode: fs.ModeNamedPipe}},
		"a directory":         files("TODO.md/x", ""),
	} {
		counts, shown := read(t, fsys, 0)
		assert.Zero(t, counts, name)
		assert.Empty(t, shown, name)
	}
}

func TestOverTheCapOpenItemsAndHeadingsComeFirst(t *testing.T) {
	content := "Plan\n====\n## Done\n" + strings.Repeat("- [x] 完成了 long ago\n", 50) +
		"```\n# fenced\n- [ ] fenced\n" + strings.Repeat("code\n", 60) + "```\n## Next\n- [ ] last of all\n  with a detail\n"
	_, shown := read(t, files("TODO.md", content), 200)
	assert.Equal(t, "Plan\n====\n## Done\n"+strings.Repeat("- [x] 完成了 long ago\n", 3)+"## Next\n- [ ] last of all\n  with a detail\n"+
		"(111 of 120 lines left out, with 0 open items; read the file for the rest)\n", shown)
}

func TestAnOpenItemKeepsItsConditions(t *testing.T) {
	const next = "## Next\n- fix the login\n- [ ] Drop the table,\n  but only after the backup\n"
	_, shown := read(t, files("TODO.md", "## Done\n"+strings.Repeat("- shipped something\n", 200)+next), 200)
	assert.Contains(t, shown, next)
}

func TestUntidyMarkdown(t *testing.T) {
	for content, open := range map[string]int{
		"- [ ] a\n  ```\n  never closed\n- [ ] b\n":        2,
		"```\n    ```\n- [ ] fenced\n```\n- [ ] a\n":       1,
		"- [ ] a <!-- later:\n- [ ] b\n-->\n- [ ][P1] c\n": 2,
	} {
		counts, _ := read(t, files("TODO.md", content), 0)
		assert.Equal(t, open, counts.Open, content)
	}
}

func TestFiftyMegabyteTracker(t *testing.T) {
	section := "## Old\n" + strings.Repeat("- [x] "+strings.Repeat("done ", 200)+"\n", 10)
	sections := 49 << 20 / len(section)
	content := strings.Repeat(section, sections) + strings.Repeat("x", 1<<20) + "\n## Now\n" +
		strings.Repeat("- [ ] the one that matters\n", 500)
	counts, shown := read(t, files("TODO.md", content), 0)
	assert.Equal(t, workflow.Tracker{Present: true, Lines: 11*sections + 502, Open: 500, Done: 10 * sections}, counts)
	assert.LessOrEqual(t, utf8.RuneCountInString(shown), 6000)
	assert.Contains(t, shown, "## Now\n- [ ] the one that matters\n")
	assert.Contains(t, shown, fmt.Sprintf("with %d open items", 500-strings.Count(shown, "- [ ]")))
	assert.NotContains(t, shown, "[x]")
}

func TestPolicyAppearsOnlyWhereItApplies(t *testing.T) {
	policy := func(cfg workflow.Config, pairs ...string) workflow.Policy {
		return open(t, files(pairs...), cfg).Policy()
	}
	assert.Zero(t, policy(workflow.Config{}, "README.md", "", "sub/TODO.md", "", "docs", "a file"))
	assert.Zero(t, policy(workflow.Config{Enabled: new(false)}, "TODO.md", ""))
	assert.NotEmpty(t, policy(workflow.Config{}, "ROADMAP.md", "").Text)
	assert.Contains(t, policy(workflow.Config{DocsDir: "./manual/"}, "manual/a.md", "").Text, "manual/")

	version := policy(workflow.Config{}, "TODO.md", "one").Version
	assert.Equal(t, version, policy(workflow.Config{}, "TODO.md", "two").Version, "an edit does not spoil a prompt cache")
	assert.NotEqual(t, version, policy(workflow.Config{}, "TODO.md", "one", "docs/a", "").Version)
}

func TestMergeOverridesOnlyWhatIsSet(t *testing.T) {
	base := workflow.Config{Enabled: new(true), DocsDir: "manual"}
	assert.Equal(t, base, base.Merge(workflow.Config{}))
	assert.Equal(t, workflow.Config{Enabled: new(false), DocsDir: "manual"}, base.Merge(workflow.Config{Enabled: new(false)}))
}

func TestReminder(t *testing.T) {
	type turn func(*workflow.Session, fstest.MapFS)
	idle := func(*workflow.Session, fstest.MapFS) {}
	writes := func(s *workflow.Session, _ fstest.MapFS) { s.Wrote("main.go") }
	and := func(more turn) turn { return func(s *workflow.Session, f fstest.MapFS) { writes(s, f); more(s, f) } }
	for name, test := range map[string]struct {
		turns []turn
		want  int
	}{
		"a later turn writes": {[]turn{idle, writes}, 1},
		"at most once":        {[]turn{idle, writes, writes, writes}, 1},
		"the first turn":      {[]turn{writes, idle}, 0},
		"TODO.md was written": {[]turn{idle, and(func(s *workflow.Session, _ fstest.MapFS) { s.Wrote("./todo.md") })}, 0},
		"another TODO.md":     {[]turn{idle, and(func(s *workflow.Session, _ fstest.MapFS) { s.Wrote("sub/TODO.md") })}, 1},
		"or edited by shell":  {[]turn{idle, and(func(_ *workflow.Session, f fstest.MapFS) { f["TODO.md"].Data = []byte("new") })}, 0},
		"the to-do tool":      {[]turn{idle, and(func(s *workflow.Session, _ fstest.MapFS) { s.UsedTodoTool() })}, 0},
		"there is no TODO.md": {[]turn{func(_ *workflow.Session, f fstest.MapFS) { clear(f) }, writes}, 0},
	} {
		fsys := files("TODO.md", "")
		w, reminders := open(t, fsys, workflow.Config{}), 0
		var session workflow.Session
		for _, play := range append(test.turns, idle) {
			if w.BeginTurn(&session) != "" {
				reminders++
			}
			play(&session, fsys)
		}
		status, err := w.Status(t.Context(), session, workflow.Session{})
		require.NoError(t, err)
		assert.Equal(t, [2]int{test.want, test.want}, [2]int{reminders, status.Nudges}, name)
	}
}

func TestStatusCountsTheProjectsOwnTests(t *testing.T) {
	const tests = "a_test.go p/b_test.go a.test.ts p/a.spec.tsx a.test.mjs __tests__/a.js test_a.py p/a_test.py tests/a.rs"
	const others = "a.go contest.py latest.js src/lib.rs tests/data.json docs/a.md docs/img/b.png " +
		"node_modules/x/a.test.js vendor/a_test.go .venv/test_a.py target/tests/a.rs"
	fsys := fstest.MapFS{}
	for name := range strings.FieldsSeq(tests + " " + others) {
		fsys[name] = &fstest.MapFile{}
	}
	status, err := open(t, fsys, workflow.Config{}).Status(t.Context())
	require.NoError(t, err)
	assert.Equal(t, workflow.Status{Enabled: true, Docs: workflow.Docs{Present: true, Files: 2}, Tests: 9}, status)

	for i := range 50_000 {
		fsys[fmt.Sprint(i, "_test.go")] = &fstest.MapFile{}
	}
	status, err = open(t, fsys, workflow.Config{}).Status(t.Context())
	require.NoError(t, err)
	assert.True(t, status.Partial)
	assert.Less(t, status.Tests, 50_009)
}
