package gogit

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul/longhaul/adapters/gitrepo/internal/git"
)

// An ignoreRule is one line of an ignore file. go-git's own matcher is not used, because it differs from git's on **,
// character classes and negation, and could let a secret be committed.
type ignoreRule struct {
	pattern  *regexp.Regexp // matches paths from the root of the checkout
	negated  bool
	dirsOnly bool
}

// wildcards finds the parts of a pattern that do not stand for themselves.
var wildcards = regexp.MustCompile(`^(?:\*\*/)+|(?:/\*\*)+/|/\*\*$|\*+|\?|\\.|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|[^\w/]`)

// translate turns one match of wildcards into a regular expression.
func translate(token string) string {
	switch {
	case strings.HasPrefix(token, "**/"):
		return `(?:.*/)?`
	case strings.HasPrefix(token, "/**/"):
		return `/(?:.*/)?`
	case token == "/**":
		return `/.+`
	case token[0] == '*':
		return `[^/]*`
	case token == "?":
		return `[^/]`
	case token[0] == '[' && len(token) > 2:
		return strings.Replace(token, "[!", "[^", 1)
	}
	return regexp.QuoteMeta(cmp.Or(strings.TrimPrefix(token, `\`), token))
}

func readIgnoreRules(file string, dir []string, ignoreCase bool) []ignoreRule {
	flags := "(?s)"
	if ignoreCase {
		flags = "(?si)"
	}
	content, _ := os.ReadFile(file) // most directories have none
	var rules []ignoreRule
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\uFEFF")) {
		line = strings.TrimRight(line, "\r\n")
		if !strings.HasSuffix(line, `\ `) {
			line = strings.TrimRight(line, " ")
		}
		if line == "" || line[0] == '#' {
			continue
		}
		var rule ignoreRule
		line, rule.negated = strings.CutPrefix(line, "!")
		line, rule.dirsOnly = strings.CutSuffix(line, "/")
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		base := regexp.QuoteMeta(strings.Join(append(slices.Clip(dir), ""), "/"))
		var err error
		// Git too passes over a pattern that it cannot parse.
		rule.pattern, err = regexp.Compile(flags + "^" + base + wildcards.ReplaceAllStringFunc(strings.TrimPrefix(line, "/"),
			translate) + "$")
		if err == nil {
			rules = append(rules, rule)
		}
	}
	return rules
}

func ignored(rules []ignoreRule, name string, isDir bool) bool {
	for _, rule := range slices.Backward(rules) {
		if (isDir || !rule.dirsOnly) && rule.pattern.MatchString(name) {
			return !rule.negated
		}
	}
	return false
}

// A listing is what a walk of the checkout found.
type listing struct {
	files  []string // not ignored
	hidden []string // .gitignore files that are ignored themselves, but apply to those files
	nested []string // other repositories
	// ignoreCase is set if the ignore rules match letters of either case.
	ignoreCase bool
}

func (p Repo) list(ctx context.Context) (s listing, err error) {
	// git init sets core.ignoreCase to match the file system, but go-git does not.
	setting := p.setting("core", "ignoreCase")
	s.ignoreCase = git.IsTrue(setting) || setting == "" && p.IgnoresCase()
	rules := slices.Concat(readIgnoreRules(p.globalIgnoreFile(), nil, s.ignoreCase), readIgnoreRules(p.ExcludeFile(), nil, s.ignoreCase))
	err = p.walk(ctx, nil, rules, &s)
	return s, err
}

func (p Repo) walk(ctx context.Context, dir []string, rules []ignoreRule, s *listing) error {
	absolute := filepath.Join(p.Dir, filepath.Join(dir...))
	if len(dir) > 0 && git.Exists(filepath.Join(absolute, ".git")) {
		s.nested = append(s.nested, path.Join(dir...))
		return nil
	}
	entries, err := os.ReadDir(absolute)
	if errors.Is(err, fs.ErrNotExist) && len(dir) > 0 { // another process has just removed it
		return nil
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	rules = slices.Concat(rules, readIgnoreRules(filepath.Join(absolute, ".gitignore"), dir, s.ignoreCase))
	found, hidden := len(s.files), ""
	for _, entry := range entries {
		elements := append(slices.Clip(dir), entry.Name())
		switch name := path.Join(elements...); {
		case entry.Name() == ".git" || git.BelongsToPool(name):
		case ignored(rules, name, entry.IsDir()):
			if entry.Name() == ".gitignore" {
				hidden = name
			}
		case entry.IsDir():
			if err := p.walk(ctx, elements, rules, s); err != nil {
				return err
			}
		default:
			s.files = append(s.files, name)
		}
	}
	if hidden != "" && (len(s.files) > found || len(dir) == 0) {
		s.hidden = append(s.hidden, hidden)
	}
	return nil
}

// HiddenIgnoreFiles returns the user's global ignore file, and each .gitignore that is itself ignored but lies among
// files that are not.
func (p Repo) HiddenIgnoreFiles(ctx context.Context) (string, []string, error) {
	s, err := p.list(ctx)
	slices.Sort(s.hidden)
	return p.globalIgnoreFile(), s.hidden, err
}

// IgnoredFiles names every ignored file of the checkout.
func (p Repo) IgnoredFiles(ctx context.Context) (names []string, err error) {
	s, err := p.list(ctx)
	if err != nil {
		return nil, err
	}
	visible := map[string]bool{}
	for _, name := range s.files {
		visible[name] = true
	}
	err = fs.WalkDir(os.DirFS(p.Dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir() && entry.Name() == ".git": // git too passes over a directory that it cannot read
			return fs.SkipDir
		case !entry.IsDir() && !visible[name]:
			names = append(names, name)
		}
		return ctx.Err()
	})
	return names, err
}
