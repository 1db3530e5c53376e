// Package brief writes what an agent is told, and parses what it replies. Every function is pure.
//
// [Subtask], [Step] and [Review] each write one kind of brief, and a [ReplyReader] reads the answer.
package brief

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/longhaul/longhaul/internal/pure/prompt"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/rules"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/doubt"
	"github.com/longhaul/longhaul/task/repo"
)

// A brief is a list of sections, in the order in which they are read.
type brief []section

type section struct {
	rank rank
	text string
}

// A rank says how expendable a section is. When a brief is too long, the sections of the highest rank go first.
type rank int

const (
	rankJob rank = iota
	rankFailure
	rankNotes
	rankChecks
	rankDependencies
	rankStep
	rankMethod
	rankRules
	rankBackground
)

func (b *brief) add(n rank, heading string, paragraphs ...string) {
	if s := prompt.Section(heading, paragraphs...); s != "" {
		*b = append(*b, section{n, s})
	}
}

func (b brief) String() string {
	texts := make([]string, len(b))
	for i, s := range b {
		texts[i] = s.text
	}
	return strings.Join(texts, "\n\n")
}

// within returns the brief in at most limit characters, or whole if limit is zero.
func (b brief) within(limit int) string {
	const note = "\n\n(Shortened to fit.)"
	whole := b.String()
	for n := rankBackground; limit > 0 && utf8.RuneCountInString(whole) > limit; n-- {
		if n == rankJob {
			return string([]rune(whole)[:limit-1]) + "…"
		}
		b = slices.DeleteFunc(slices.Clone(b), func(s section) bool { return s.rank >= n })
		whole = b.String() + note
	}
	return whole
}

// A SubtaskInput is what the brief of a subtask is written from.
type SubtaskInput struct {
	// SubtaskResult holds the task, its directory, and the subtask, which must be claimed.
	task.SubtaskResult
	// Worktree is the subtask's own directory, or empty if it works in the task's.
	Worktree string
	Rules    []rules.Rule
	// Earlier is the work that is already in the directory.
	Earlier []repo.Change
	// Repeated is set if the last two attempts failed in the same way.
	Repeated bool
	// ReportTool names the tool through which the result is reported when no driver holds the claim.
	ReportTool string
	// Limit is the most characters that the brief may have. Zero means no limit.
	Limit int
}

// Subtask returns the brief that hands one subtask to an agent.
func Subtask(d SubtaskInput) string {
	var b brief
	t, s := d.Task, d.Subtask
	place := "Work only in " + text.Line(d.Dir) + ", which other agents may share. Do not commit."
	if d.Worktree != "" {
		place = "Work only in " + text.Line(d.Worktree) + ", a git worktree of your own. Your changes are committed and merged for you."
	}
	b.add(rankJob, fmt.Sprintf("Subtask %s, attempt %d", s.ID, s.Claim.Attempt), place, prompt.Quote(s.Title+"\n"+s.Context))
	b.add(rankFailure, "Why the last attempt failed", prompt.Quote(s.Failure), advice(d.Repeated))
	b.addEarlierWork(d.Earlier)
	b.addChecks("Your work must pass", s.Commands, t)
	wanted, reports, others := map[string]bool{}, []string(nil), []string(nil)
	for _, id := range s.DependsOn {
		wanted[id] = true
	}
	for _, other := range t.Work.Plan.All() {
		line := fmt.Sprintf("%s (%s): %s", other.ID, other.Status, other.Title)
		if wanted[other.ID] {
			reports = append(reports, prompt.List(line), prompt.Quote(text.Tail(other.Result, 1500)))
		} else if other.ID != s.ID && len(others) < 20 {
			others = append(others, line)
		}
	}
	b.add(rankDependencies, "What it builds on", reports...)
	b.addBackground(t, d.Rules)
	b.add(rankBackground, "Other subtasks, which are not yours", prompt.List(others...))
	if s.Claim.Driver {
		b.add(rankChecks, "When you finish", "Say in a few lines what you did, for those who build on it.", whyUnchanged)
	} else {
		b.add(rankChecks, "When you finish", fmt.Sprintf(
			"Report what you did. Whoever has %s passes that on for task %s, with subtask_id %s, attempt %d, and status done or failed.",
			d.ReportTool, t.ID, s.ID, s.Claim.Attempt))
	}
	return b.within(d.Limit)
}

func advice(repeated bool) string {
	if !repeated {
		return ""
	}
	return "That is the same failure as the time before. Do not repeat the approach: find out why it made no difference."
}

func (b *brief) addEarlierWork(changes []repo.Change) {
	const shown = 30
	var files []string
	for _, c := range changes[:min(len(changes), shown)] {
		files = append(files, c.Path+": "+c.Describe())
	}
	if len(changes) > shown {
		files = append(files, fmt.Sprintf("and %d more", len(changes)-shown))
	}
	if len(files) > 0 {
		b.add(rankFailure, "Work that is there already", "Some of it may be committed. Read it, and go on from there.",
			prompt.List(files...))
	}
}

func (b *brief) addChecks(heading string, commands []string, t task.Task) {
	checks := t.Checks(t.Step())
	var where, protected string
	if checks.Dir != "" && len(commands) > 0 {
		where = "They run in " + text.Line(checks.Dir) + "."
	}
	globs := checks.Protect
	if t.Policy != nil {
		globs = append(slices.Clip(globs), task.PolicyFile)
	}
	if len(globs) > 0 {
		protected = "Do not change files that match these, or the work stops for a person: " + text.Line(strings.Join(globs, ", "))
	}
	b.add(rankChecks, heading, prompt.Commands(commands), where)
	b.add(rankChecks, "Protected files", protected)
}

func (b *brief) addNotes(t task.Task) {
	var notes []string
	for _, n := range t.NotesByRank() {
		if n.FromPerson() {
			n.Text = "From the user: " + n.Text
		}
		notes = append(notes, n.Text)
	}
	b.add(rankNotes, "Notes, which hold for the whole task", prompt.List(notes...))
}

func (b *brief) addChosenDesign(t task.Task) {
	if c := t.Work.Method.Brainstorm.Choice; c != nil {
		b.add(rankStep, "The chosen design", prompt.Quote(c.String()+"\n"+c.Description))
	}
}

// addDoubts adds each doubt with its evidence, and if withFix is set, with what would clear it.
func (b *brief) addDoubts(heading string, doubts []doubt.Doubt, withFix bool) {
	var paragraphs []string
	for _, d := range doubts {
		paragraphs = append(paragraphs, prompt.List(string(d.Kind)+": "+d.Message))
		if withFix && d.Fix != "" {
			paragraphs = append(paragraphs, "  To clear it: "+text.Line(d.Fix))
		}
		paragraphs = append(paragraphs, prompt.Quote(d.Output))
	}
	b.add(rankFailure, heading, paragraphs...)
}

// addBackground adds what every agent on the task should know: the notes, the step, the task, the method and the
// rules.
func (b *brief) addBackground(t task.Task, inForce []rules.Rule) {
	step := t.Step()
	b.addNotes(t)
	b.add(rankStep, "The step: "+step.ID, prompt.Quote(step.Goal()))
	b.addChosenDesign(t)
	b.add(rankMethod, "The step as a whole must pass", prompt.Commands(t.Checks(step).Commands))
	b.add(rankMethod, "The task", prompt.Quote(t.Name+"\n"+t.Description))
	var delivered []string
	for _, d := range t.After {
		delivered = append(delivered, d.TaskID+": "+d.Delivered)
	}
	b.add(rankDependencies, "What the tasks before this one delivered", prompt.List(delivered...))
	b.add(rankMethod, "Method: "+string(step.Methodology.Kind()), step.Methodology.Guidance(t.Work.Method))
	var contents []string
	for _, r := range inForce {
		if r.Enabled {
			contents = append(contents, r.Content)
		}
	}
	b.add(rankRules, "Rules", prompt.List(contents...))
}
