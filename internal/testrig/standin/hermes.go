// Package standin has stand-ins for the programs that Longhaul calls, for use in tests.
package standin

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/longhaul/longhaul/bridge/bridgetest"
	"github.com/longhaul/longhaul/internal/testrig/testenv"
)

// HermesVar makes a test binary act as Hermes. Its value is Older or Newer.
const HermesVar = "STANDIN_HERMES"

// The releases that the stand-in can be.
const (
	Older = "older" // v0.20.0
	Newer = "newer" // with --query-file, --format and --create-if-missing
)

// RunIfHermes acts as Hermes and exits, if [HermesVar] is set. Its model follows
// the script of [bridgetest.TestAgent], and "compress" gives a session a new id.
// Sessions are files in $HERMES_HOME, and each command line is logged there in argv.
func RunIfHermes() {
	if release := os.Getenv(HermesVar); release != "" {
		testenv.Exit(hermes{newer: release == Newer, home: os.Getenv("HERMES_HOME")}.main(os.Args[1:]))
	}
}

type hermes struct {
	newer bool
	home  string
}

// A Session is one of the stand-in's.
type Session struct {
	ID, Title, Source, Memory string
	Messages                  []message `json:"messages"`
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// Sessions returns the sessions in a home.
func Sessions(home string) (sessions []Session) {
	files, _ := filepath.Glob(filepath.Join(home, "*.session"))
	for _, file := range files {
		var s Session
		if data, err := os.ReadFile(file); err == nil && json.Unmarshal(data, &s) == nil {
			sessions = append(sessions, s)
		}
	}
	return sessions
}

// Save stores a session in a home.
func (s Session) Save(home string) {
	data, _ := json.Marshal(s)
	_ = os.MkdirAll(home, 0o755)
	_ = os.WriteFile(filepath.Join(home, s.ID+".session"), data, 0o644)
}

func (h hermes) main(args []string) int {
	if log, err := os.OpenFile(filepath.Join(h.home, "argv"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err == nil {
		fmt.Fprintf(log, "%.200s\n", strings.Join(args, " "))
		log.Close()
	}
	if args[0] == "-p" {
		h.home, args = filepath.Join(h.home, "profiles", args[1]), args[2:]
	}
	if args[0] == "chat" {
		return h.chat(args[1:])
	}
	id := strings.TrimPrefix(args[2+slices.Index([]string{"delete", "export"}, args[1])], "--session-id=")
	s, found := h.find(func(s Session) bool { return strings.HasPrefix(s.ID, id) })
	switch {
	case !found:
		fmt.Printf("Session '%s' not found.\n", id)
		return map[bool]int{true: 1}[h.newer]
	case args[1] == "export":
		_ = json.NewEncoder(os.Stdout).Encode(s)
	case slices.Contains(args, "--yes"):
		_ = os.Remove(filepath.Join(h.home, s.ID+".session"))
	}
	return 0
}

func (h hermes) find(match func(Session) bool) (Session, bool) {
	sessions := Sessions(h.home)
	if i := slices.IndexFunc(sessions, match); i >= 0 {
		return sessions[i], true
	}
	return Session{}, false
}

// parse reads flags as argparse does: a value that starts with - is another flag.
func (h hermes) parse(args []string) (flags map[string]string, ok bool) {
	switches, valued := "--help -Q --no-restore-cwd --yolo", "--query --continue --resume --source"
	if h.newer {
		switches, valued = switches+" --create-if-missing", valued+" --query-file --format"
	}
	flags = map[string]string{"usage": switches + " " + valued + map[bool]string{true: " {text,stream-json}"}[h.newer]}
	for ; len(args) > 0; args = args[1:] {
		name, value, joined := strings.Cut(args[0], "=")
		takesValue := slices.Contains(strings.Fields(valued), name)
		if !takesValue && !slices.Contains(strings.Fields(switches), name) {
			fmt.Fprintln(os.Stderr, "hermes: error: unrecognized arguments:", args[0])
			return nil, false
		}
		if takesValue && !joined && len(args) > 1 && (args[1] == "-" || !strings.HasPrefix(args[1], "-")) {
			value, args = args[1], args[1:]
		}
		flags[name] = cmp.Or(value, "set")
	}
	return flags, true
}

func newID() string { return "20300101_000000_" + strings.ToLower(rand.Text()[:6]) }

func (h hermes) chat(args []string) int {
	flags, ok := h.parse(args)
	if !ok {
		return 2
	}
	if flags["--help"] != "" {
		fmt.Println("usage: hermes chat", flags["usage"])
		return 0
	}
	task := flags["--query"]
	if flags["--query-file"] == "-" {
		data, _ := io.ReadAll(os.Stdin)
		task = string(data)
	}
	name := cmp.Or(flags["--resume"], flags["--continue"])
	s, found := h.find(func(s Session) bool { return name != "" && (s.ID == name || s.Title == name) })
	switch {
	case found:
		fmt.Fprintln(os.Stderr, "↻ Resumed session", s.ID)
	case flags["--resume"] != "":
		fmt.Fprintln(os.Stderr, "Session not found:", name)
		return 1
	case name != "" && flags["--create-if-missing"] == "":
		fmt.Fprintf(map[bool]*os.File{true: os.Stderr, false: os.Stdout}[h.newer], "No session found matching '%s'.\n", name)
		return 1
	default:
		s = Session{ID: newID(), Title: name, Source: flags["--source"]}
	}
	return h.turn(s, task, flags["--format"] == "stream-json")
}

func (h hermes) turn(s Session, task string, stream bool) (status int) {
	type record = map[string]any
	emit := func(r record) { _ = json.NewEncoder(os.Stdout).Encode(r) }
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, syscall.SIGTERM)
	s.Save(h.home)
	fmt.Println("↪ restored workspace dir: /somewhere")
	if stream {
		emit(record{"type": "system", "subtype": "init", "session_id": s.ID})
	} else {
		fmt.Print("  ┊ review diff\na/notes.txt → b/notes.txt\n@@ -0,0 +1 @@\n+hi\n")
	}
	defer func() { fmt.Fprintf(os.Stderr, "\nsession_id: %s\n", s.ID) }()
	if task == "hang" {
		if stream {
			emit(record{"type": "text", "text": "partial"})
		} else {
			fmt.Println("partial")
		}
		<-interrupted
		return 130
	}
	if task == "compress" {
		s.ID, s.Title = newID(), ""
	}
	dir, _ := os.Getwd()
	answer, err := bridgetest.Play(task, &s.Memory, dir, os.Getenv("PROBE"))
	if err != nil {
		answer, status = "HTTP 500: "+err.Error(), 1
	}
	s.Messages = append(s.Messages, message{"user", task}, message{"assistant", answer})
	s.Save(h.home)
	if stream {
		emit(record{
			"type": "result", "session_id": s.ID, "exit_code": status, "text": answer,
			"tokens": record{"input": 100, "output": 20, "total": 120},
		})
	} else {
		fmt.Println("a leak that no list of notices knows\n" + answer)
	}
	return status
}
