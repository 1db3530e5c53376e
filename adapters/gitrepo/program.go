package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/internal/pure/clip"
	"github.com/longhaul/longhaul/internal/pure/secret"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/fault"
	"github.com/longhaul/longhaul/internal/system/gitenv"
	"github.com/longhaul/longhaul/internal/system/proc"
)

// A program is a way to call git. Its with methods return a changed copy.
type program struct {
	path    string // empty if git is not installed
	log     *zap.Logger
	dir     string
	env     []string
	options []string
	stdin   string
	// locks names the lock files in repo that the command may take.
	locks []string
	repo  layout
	// version is what git says of itself, asked once.
	version func() string
	// wary keeps git from starting hooks or a monitor of files by itself.
	wary bool
	// neutral keeps the host's GIT_ variables from git. See [cli.withNeutralGit].
	neutral bool
	// refusesNestedPrograms makes a snapshot call [cli.checkNested].
	refusesNestedPrograms bool
	// sandbox, if set, runs the hooks that we start.
	sandbox *hookSandbox
}

func (p program) in(dir string) program {
	p.dir = dir
	return p
}

func (p program) withEnv(env ...string) program {
	p.env = slices.Concat(p.env, env)
	return p
}

func (p program) withConfig(settings ...string) program {
	for _, setting := range settings {
		p.options = slices.Concat(p.options, []string{"-c", setting})
	}
	return p
}

func (p program) withStdin(stdin string) program {
	p.stdin = stdin
	return p
}

func (p program) locking(repo layout, locks ...string) program {
	p.repo, p.locks = repo, locks
	return p
}

// arguments returns the whole command line. What git config reports stays the user's own.
func (p program) arguments(args []string) []string {
	if p.wary && args[0] != "config" {
		p = withoutHooks(p).withConfig("core.fsmonitor=false")
	}
	return slices.Concat(p.options, args)
}

func (p program) do(name string, run func() error) error {
	return p.repo.whileLocking(p.locks, func() error { return fault.Do("git "+name, run) })
}

// grace lets git remove its lock files before it is killed.
const grace = 2 * time.Second

func (p program) prepare(cmd *exec.Cmd) {
	cmd.Dir = p.dir
	inherited := gitenv.Scrub(cmd.Environ())
	if p.neutral {
		inherited = gitenv.ScrubSettings(inherited)
	}
	cmd.Env = slices.Concat(inherited, []string{
		"GIT_CEILING_DIRECTORIES=" + filepath.Dir(p.dir), "GIT_TERMINAL_PROMPT=0",
		"GIT_OPTIONAL_LOCKS=0", "GIT_NO_REPLACE_OBJECTS=1", proc.ChildVar + "=1", p.syncSettings(),
	}, p.env)
	if p.stdin != "" {
		cmd.Stdin = strings.NewReader(p.stdin)
	}
}

// run returns a git command's output without its final newline.
func (p program) run(ctx context.Context, args ...string) (string, error) {
	var stdout strings.Builder
	if err := p.stream(ctx, &stdout, args...); err != nil {
		return "", err
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}

func (p program) stream(ctx context.Context, stdout io.Writer, args ...string) error {
	cmd := exec.CommandContext(ctx, p.path, p.arguments(args)...)
	p.prepare(cmd)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, grace
	stderr := clip.New(500, 1000)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	start := time.Now()
	err := p.do(args[0], cmd.Run)
	p.log.Debug("ran git", zap.String("command", args[0]), zap.Duration("took", time.Since(start)), zap.Error(err))
	if err != nil {
		return fmt.Errorf("git %s: %s (%w)", args[0], text.Line(secret.FromEnv(cmd.Env).Mask(stderr.String())), cmp.Or(ctx.Err(), err))
	}
	return nil
}

// supervise runs a command that starts other programs, which must end with it.
// It returns both output streams, cut to a length fit for a message.
func (p program) supervise(ctx context.Context, limit time.Duration, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	cmd := exec.Command(p.path, p.arguments(args)...)
	p.prepare(cmd)
	stdout, stderr := clip.New(500, 1500), clip.New(500, 1500)
	cmd.Stdout, cmd.Stderr = stdout, stderr
	err := p.do(args[0], func() error { return proc.Run(ctx, cmd, grace) })
	return strings.TrimSpace(stdout.String() + stderr.String()), err
}

// isExitOne reports whether git answered a question with exit status 1.
func isExitOne(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && exit.ExitCode() == 1
}

// records splits the output of a command run with -z.
func records(out string) []string {
	return slices.DeleteFunc(strings.Split(out, "\x00"), func(record string) bool { return record == "" })
}
