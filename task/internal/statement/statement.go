// Package statement writes and reads the line of text that a person signs. The
// service and the audit share it, so that they agree on every byte.
package statement

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// A Statement says exactly what a person decided.
type Statement struct {
	Task, Step string
	// Visit counts the times that the task had been reopened.
	Visit   int
	Request string
	Verdict string
	// Ends says what the decision closes, if anything.
	Ends string
	// Base is a commit, and Tree the content that was compared with it.
	Base, Tree string
	// Checks is from [OfChecks].
	Checks string
	// About is a digest of what else was decided: the files allowed, the amendment, or a waiver's reason.
	About string
}

// The values of [Statement.Verdict] and [Statement.Ends].
const (
	Approve = "approve"
	Waive   = "waive"

	EndsStep = "step"
	EndsTask = "task"
)

// WaiverRequest is the [Statement.Request] of a waiver, which nobody asks for.
const WaiverRequest = "waiver"

// String returns the bytes to sign, which are one line of key=value words.
func (s Statement) String() string {
	var words []string
	for _, field := range [][2]string{
		{"task", s.Task}, {"step", s.Step}, {"visit", strconv.Itoa(s.Visit + 1)}, {"request", s.Request}, {"verdict", s.Verdict},
		{"ends", s.Ends}, {"base", s.Base}, {"tree", s.Tree}, {"checks", s.Checks}, {"about", s.About},
	} {
		if field[1] != "" {
			words = append(words, field[0]+"="+escape(field[1]))
		}
	}
	return strings.Join(words, " ") + "\n"
}

// escape percent-encodes the bytes by which a value could be mistaken for further fields. No valid id has any.
func escape(value string) string {
	var escaped strings.Builder
	for _, b := range []byte(value) {
		if b > ' ' && b <= '~' && !strings.ContainsRune(`%="\`, rune(b)) {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", b)
		}
	}
	return escaped.String()
}

// Parse reads a statement whose ids are valid. For any other text it returns the zero Statement.
func Parse(text string) Statement {
	fields := map[string]string{}
	for word := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(word, "=")
		fields[key] = value
	}
	visit, _ := strconv.Atoi(fields["visit"]) // The comparison below rejects a malformed number.
	s := Statement{
		Task: fields["task"], Step: fields["step"], Visit: visit - 1, Request: fields["request"], Verdict: fields["verdict"],
		Ends: fields["ends"], Base: fields["base"], Tree: fields["tree"], Checks: fields["checks"], About: fields["about"],
	}
	if s.String() != text {
		return Statement{}
	}
	return s
}

// AllowsFiles reports whether s approves a change to protected files.
func (s Statement) AllowsFiles() bool {
	return s.Verdict == Approve && strings.HasPrefix(s.Request, "protect:")
}

// ApprovesDoubts reports whether s approves the doubts that hold a step.
func (s Statement) ApprovesDoubts() bool { return s.Verdict == Approve && IsAboutDoubts(s.Request) }

// IsAboutDoubts reports whether the id of a request is of the form doubt:<n>.
func IsAboutDoubts(request string) bool { return strings.HasPrefix(request, "doubt:") }

// check and file are the underlying types of evidence.Check and evidence.File, which cannot be imported here.
type (
	check = struct {
		Dir      string
		Setup    []string
		Commands []string
		Timeout  time.Duration
		Advisory bool
	}
	file = struct{ Path, ID string }
)

// OfChecks returns the digest of a step's checks.
func OfChecks[C ~check](checks []C) string {
	return digest(func(w io.Writer) {
		for _, each := range checks {
			c := check(each)
			fmt.Fprintf(w, "%+q %+q %+q %t\n", cmp.Or(c.Dir, "."), c.Setup, c.Commands, c.Advisory)
		}
	})
}

// OfFiles returns the digest of files in particular states.
func OfFiles[F ~file](files []F) string {
	return digest(func(w io.Writer) {
		for _, f := range files {
			fmt.Fprintf(w, "%+q %+q\n", file(f).Path, file(f).ID)
		}
	})
}

// OfText returns the digest of any other text.
func OfText(text string) string { return digest(func(w io.Writer) { fmt.Fprint(w, text) }) }

func digest(write func(io.Writer)) string {
	sum := sha256.New()
	write(sum)
	return fmt.Sprintf("%x", sum.Sum(nil))
}
