package board

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/doubt"
)

const (
	maxPatch = 32 << 20
	// linesPerPage is the most lines on one page of a diff. A file's heading counts as headingLines lines.
	linesPerPage = 2000
	headingLines = 10
	maxLine      = 2000 // bytes
)

// A diff is one page of the changes that a step or a request is about.
type diff struct {
	Files []fileDiff
	Pager pager
	// Changed, Added and Deleted count the files and lines on all pages.
	Changed, Added, Deleted int
	// To identifies the content that the diff leads to.
	To string
	// Problem says why lines, or all files, are missing.
	Problem      string
	TakesRemarks bool
}

// Missing reports whether nothing at all could be read.
func (d diff) Missing() bool { return d.Problem != "" && d.Changed == 0 }

// A fileDiff is the part of a file's changes that is on one page.
type fileDiff struct {
	Path, oldPath string
	// Caution is set for a protected or risky file. It completes a sentence that starts with "this file".
	Caution string
	// Doubt is the kind of the first doubt that names the file, if any does.
	Doubt doubt.Kind
	// Facts holds what the lines do not show, such as a new name or mode.
	Facts          []string
	Added, Deleted int
	Lines          []diffLine
	// Continued is set if its first lines are on an earlier page.
	Continued bool
}

type diffLine struct {
	// Kind is hunk, add, del or same.
	Kind string
	// Old and New are zero on the side that does not have the line.
	Old, New int64
	Text     string
	// Cut counts the bytes of a long line that are left out.
	Cut int
	// Unended is set for a last line with no newline.
	Unended bool
}

// readDiff returns one page of a diff. The files that the doubts name come first, then those with a caution.
func (b *board) readDiff(ctx context.Context, query url.Values, req task.DiffRequest, doubts []doubt.Doubt) diff {
	patch := &boundedBuffer{room: maxPatch}
	req.Patch = patch
	res, err := b.tasks.Reader().Diff(ctx, req)
	if patch.overflowed {
		err = fmt.Errorf("the diff is over %d MiB, so only its files are listed; read it with longhaul diff %s", maxPatch>>20, req.TaskID)
	}
	var files []fileDiff
	if err == nil {
		files, err = parsePatch(&patch.data, res.Cautions)
	}
	d := diff{To: res.To}
	if err != nil {
		d.Problem = explain(err)
	}
	files = append(files, missingFrom(files, res)...)
	paths := map[string]bool{} // a file that changes its type comes twice
	for i, f := range files {
		files[i].Doubt = doubtAbout(f, doubts)
		paths[f.Path], d.Added, d.Deleted = true, d.Added+f.Added, d.Deleted+f.Deleted
	}
	d.Changed = len(paths)
	doubtful := func(f fileDiff) int { return 2*min(len(f.Doubt), 1) + min(len(f.Caution), 1) }
	slices.SortStableFunc(files, func(a, b fileDiff) int { return doubtful(b) - doubtful(a) })
	pages := paginate(files)
	d.Pager = newPager(query, len(pages))
	d.Files = pages[d.Pager.Page-1]
	return d
}

func doubtAbout(f fileDiff, doubts []doubt.Doubt) doubt.Kind {
	for _, d := range doubts {
		if slices.Contains(d.Files, f.Path) || slices.Contains(d.Files, f.oldPath) {
			return d.Kind
		}
	}
	return ""
}

// A boundedBuffer fails a write that does not fit. That stops the git process that is writing to it.
type boundedBuffer struct {
	data       bytes.Buffer
	room       int
	overflowed bool
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.overflowed = b.overflowed || b.data.Len()+len(p) > b.room
	if b.overflowed {
		return 0, io.ErrShortWrite
	}
	return b.data.Write(p)
}

// missingFrom returns the changed files that the patch does not show. If the patch could not be read,
// those are all of them.
func missingFrom(patched []fileDiff, res task.DiffResult) (files []fileDiff) {
	shown := map[string]bool{}
	for _, f := range patched {
		shown[f.Path], shown[f.oldPath] = true, true
	}
	for _, c := range res.Changes {
		if !shown[c.Path] {
			files = append(files, fileDiff{
				Path: c.Path, Caution: res.Cautions[c.Path], Facts: []string{string(c.Kind)}, Added: c.Insertions, Deleted: c.Deletions,
			})
		}
	}
	return files
}

func parsePatch(patch io.Reader, cautions map[string]string) (files []fileDiff, err error) {
	parsed, _, err := gitdiff.Parse(patch)
	if err != nil {
		return nil, fmt.Errorf("the diff cannot be read (%w); read it with longhaul diff", err)
	}
	for _, p := range parsed {
		f := fileDiff{
			Path: cmp.Or(p.NewName, p.OldName), oldPath: p.OldName, Caution: cmp.Or(cautions[p.NewName], cautions[p.OldName]), Facts: factsOf(p),
		}
		for _, hunk := range p.TextFragments {
			f.Added, f.Deleted = f.Added+int(hunk.LinesAdded), f.Deleted+int(hunk.LinesDeleted)
			f.Lines = appendLines(f.Lines, hunk)
		}
		files = append(files, f)
	}
	return files, nil
}

// Modes as git writes them.
const (
	modeExecutable = 0o100755
	modeLink       = 0o120000
	modeSubmodule  = 0o160000
)

func factsOf(p *gitdiff.File) (facts []string) {
	add := func(holds bool, fact string) {
		if holds {
			facts = append(facts, fact)
		}
	}
	mode := cmp.Or(p.NewMode, p.OldMode)
	add(p.IsNew, "added")
	add(p.IsDelete, "deleted")
	add(p.IsRename, "renamed from "+p.OldName)
	add(p.IsBinary, "binary")
	add(p.IsNew && mode == modeExecutable, "executable")
	add(mode == modeLink, "symbolic link")
	add(mode == modeSubmodule, "submodule")
	add(p.OldMode != 0 && p.NewMode != 0 && p.OldMode != p.NewMode, fmt.Sprintf("mode %o to %o", p.OldMode, p.NewMode))
	return facts
}

func appendLines(lines []diffLine, hunk *gitdiff.TextFragment) []diffLine {
	lines = append(lines, diffLine{Kind: "hunk", Text: text.Brief(text.DecodeLine([]byte(hunk.Header())), maxLine)})
	older, newer := hunk.OldPosition, hunk.NewPosition
	for _, l := range hunk.Lines {
		line, content := diffLine{Kind: "same", Old: older, New: newer, Unended: l.NoEOL()}, strings.TrimSuffix(l.Line, "\n")
		switch l.Op {
		case gitdiff.OpAdd:
			line.Kind, line.Old = "add", 0
		case gitdiff.OpDelete:
			line.Kind, line.New = "del", 0
		case gitdiff.OpContext:
			content = strings.TrimSuffix(content, "\r") // in a changed line it may be the change
		}
		older, newer = older+min(line.Old, 1), newer+min(line.New, 1)
		content = text.DecodeLine([]byte(content))
		line.Text, line.Cut = strings.ReplaceAll(text.Head(content, maxLine), "\r", "␍"), max(0, len(content)-maxLine)
		lines = append(lines, line)
	}
	return lines
}

// paginate divides files into pages, and returns at least one. A long file continues over several pages.
func paginate(files []fileDiff) [][]fileDiff {
	pages, room := [][]fileDiff{nil}, linesPerPage
	for _, f := range files {
		for rest := f.Lines; ; f.Continued = true {
			if room < 2*headingLines {
				pages, room = append(pages, nil), linesPerPage
			}
			n := min(len(rest), room-headingLines)
			f.Lines, rest, room = rest[:n], rest[n:], room-n-headingLines
			pages[len(pages)-1] = append(pages[len(pages)-1], f)
			if len(rest) == 0 {
				break
			}
		}
	}
	return pages
}
