// Package git lists and checks out the tags of a Git repository, through the
// user's own git, so that their logins, keys and rewrites of URLs apply.
//
// An address is git+URL//PATH. Neither the address nor the repository is
// trusted: no part of them reaches git as an option, nothing in a checkout is
// run, and [Checkout.Confine] keeps a reader of its files inside it.
package git

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/transport"
)

const addressPrefix = "git+"

// schemes leaves out those for which git starts a helper program, such as ext.
var schemes = []string{"https", "http", "ssh", "git", "file"}

// scpLike matches [USER@]HOST:PATH. No part may start with a dash, which ssh would take for an option.
var scpLike = regexp.MustCompile(`^(\w[\w.-]*@)?\w[\w.-]*:[\w~/.][^\s@]*$`)

// Remote is a folder in a repository.
type Remote struct {
	// Host is set, with any port, for a repository that is reached over HTTP.
	Host string
	// Username and Password, if set, go to Host in place of the login that git would find.
	Username, Password string
	// Path is the folder, or "." for the top.
	Path string

	// url is what git is given, and has no password.
	url string
	// origin is SCHEME://HOST, for a repository that is reached over HTTP.
	origin string
}

// IsAddress reports whether text is meant as an address in Git.
func IsAddress(text string) bool {
	return strings.HasPrefix(text, addressPrefix) && strings.Contains(text, ":")
}

// Parse reads git+URL//PATH. Without //PATH, the folder is the top of the repository.
// Its errors quote nothing, since an address may hold a password.
func Parse(address string) (*Remote, error) {
	if err := transport.CheckAddress(address); err != nil {
		return nil, err
	}
	if strings.ContainsAny(address, "?#") {
		return nil, errors.New("a Git address takes no ? or #, since its tags are the versions; write git+URL//PATH")
	}
	repository, folder := cutFolder(strings.TrimPrefix(address, addressPrefix))
	remote := &Remote{Path: path.Clean(folder), url: repository}
	if !fs.ValidPath(remote.Path) || strings.Contains(folder, `\`) {
		return nil, errors.New("the path after // must stay inside the Git repository")
	}
	if !strings.Contains(repository, "://") && scpLike.MatchString(repository) {
		return remote, nil
	}

	parsed, err := url.Parse(repository)
	if err != nil || !isSafe(parsed) {
		return nil, fmt.Errorf("the Git address is not valid; write git+URL//PATH, where URL is USER@HOST:PATH "+
			"or has one of the schemes %s", strings.Join(schemes, ", "))
	}
	switch {
	case parsed.Scheme == "https" || parsed.Scheme == "http":
		remote.Host, remote.origin = parsed.Host, parsed.Scheme+"://"+parsed.Host
		remote.Username = parsed.User.Username()
		remote.Password, _ = parsed.User.Password()
		parsed.User = nil
	case parsed.User != nil:
		parsed.User = url.User(parsed.User.Username())
	}
	remote.url = parsed.String()
	return remote, nil
}

// cutFolder splits at the first "//" that is not the scheme's.
func cutFolder(address string) (repository, folder string) {
	scheme, rest, hasScheme := strings.Cut(address, "://")
	if !hasScheme {
		repository, folder, _ = strings.Cut(address, "//")
		return repository, folder
	}
	repository, folder, _ = strings.Cut(rest, "//")
	return scheme + "://" + repository, folder
}

func isSafe(u *url.URL) bool {
	looksLikeOption := strings.HasPrefix(u.Host, "-") || strings.HasPrefix(u.User.Username(), "-")
	hasPlace := u.Host != "" || u.Scheme == "file" && u.Path != ""
	return slices.Contains(schemes, u.Scheme) && hasPlace && !looksLikeOption
}

// String returns the address without its login.
func (r *Remote) String() string {
	address := addressPrefix + transport.Scrub(r.url)
	if r.Path == "." {
		return address
	}
	return address + "//" + r.Path
}
