package gitrepo

import (
	"cmp"
	"context"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// An ignoreRule is one line of an ignore file. go-git's own matcher differs from
// git's on **, classes and negation, by enough to commit a secret.
type ignoreRule struct {
	pattern  *regexp.Regexp // matches paths from the root of the work tree
	negated  bool
	dirsOnly bool
}

// wildcards finds the parts of a pattern that do not stand for themselves.
var wildcards = regexp.MustCompile(`^(?:\*\*/)+|(?:/\*\*)+/|/\*\*$|\*+|\?|\\.|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|[^\w/]`)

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
		rule.pattern, err = regexp.Compile(flags + "^" + base + wildcards.ReplaceAllStringFunc(strings.TrimPrefix(line, "/"), translate) + "$")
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

// A survey is what a walk of the work tree found.
type survey struct {
	files  []string // not ignored
	hidden []string // ignored .gitignore files among them
	nested []string // other repositories
	// ignoreCase is set if the ignore rules match letters of either case.
	ignoreCase bool
}

func (p pure) survey(ctx context.Context) (s survey, err error) {
	// git init records what the file system does, but go-git's does not.
	setting := p.setting("core", "ignoreCase")
	s.ignoreCase = isTrue(setting) || setting == "" && p.ignoresCase()
	rules := slices.Concat(readIgnoreRules(p.globalIgnoreFile(), nil, s.ignoreCase), readIgnoreRules(p.excludeFile(), nil, s.ignoreCase))
	err = p.walk(ctx, nil, rules, &s)
	return s, err
}

func (p pure) walk(ctx context.Context, dir []string, rules []ignoreRule, s *survey) error {
	absolute := filepath.Join(p.dir, filepath.Join(dir...))
	if len(dir) > 0 && exists(filepath.Join(absolute, ".git")) {
		s.nested = append(s.nested, path.Join(dir...))
		return nil
	}
	entries, err := os.ReadDir(absolute)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	rules = slices.Concat(rules, readIgnoreRules(filepath.Join(absolute, ".gitignore"), dir, s.ignoreCase))
	found, hidden := len(s.files), ""
	for _, entry := range entries {
		elements := append(slices.Clip(dir), entry.Name())
		switch name := path.Join(elements...); {
		case entry.Name() == ".git" || belongsToPool(name):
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

func (p pure) hiddenIgnoreFiles(ctx context.Context) (string, []string, error) {
	s, err := p.survey(ctx)
	slices.Sort(s.hidden)
	return p.globalIgnoreFile(), s.hidden, err
}
