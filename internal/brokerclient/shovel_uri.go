package brokerclient

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// localURI admits only characters that every broker reads alike, so that the vhost that is checked is the one that is used.
var localURI = regexp.MustCompile(`^amqp://(?:/((?:[A-Za-z0-9._~-]|%[0-9A-Fa-f]{2})+))?$`)

// LocalURI names a vhost of the broker on which a shovel runs.
func LocalURI(vhost string) string { return "amqp://" + path(vhost) }

// LocalVhost gives the vhost of a URI that names nothing else: no host, no account and no parameter.
// As in RabbitMQ, amqp:// is the vhost "/", whichever the shovel is in.
func LocalVhost(uri string) (vhost string, local bool) {
	match := localURI.FindStringSubmatch(uri)
	if match == nil {
		return "", false
	}
	if match[1] == "" {
		return "/", true
	}
	vhost, err := url.PathUnescape(match[1])
	return vhost, err == nil
}

// CheckURI says what is wrong with the URI of a shovel's end, and repeats nothing of it.
func CheckURI(uri string) error {
	if !strings.HasPrefix(uri, "amqp://") && !strings.HasPrefix(uri, "amqps://") {
		return errors.New("does not start with amqp:// or amqps://")
	}
	parsed, err := url.Parse(uri)
	// An @ further on shows that a / ? or # in the password has cut the account short.
	if err != nil || strings.Contains(uri, "#") || strings.Contains(parsed.EscapedPath()+parsed.RawQuery, "@") {
		return errors.New("is not a URI: write a character such as / ? # % , or @ in a password or a vhost as %XX")
	}
	if strings.Count(parsed.EscapedPath(), "/") > 1 {
		return errors.New("has a / in its vhost: write that as %2F")
	}
	return nil
}

// RedactURI gives a URI without its account and its parameters, and nothing of one that is not valid.
func RedactURI(uri string) string {
	if CheckURI(uri) != nil {
		return "(invalid URI)"
	}
	parsed, _ := url.Parse(uri)
	return parsed.Scheme + "://" + parsed.Host + parsed.EscapedPath()
}

// passwordsIn gives the account's password and that of a TLS key, each as it is written and as it is meant.
func passwordsIn(uri string) []string {
	var written []string
	if at := strings.LastIndex(uri, "@"); at >= 0 {
		_, account, _ := strings.Cut(uri[:at], "://")
		_, password, _ := strings.Cut(account, ":")
		written = append(written, password)
	}
	_, query, _ := strings.Cut(uri, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		if password, is := strings.CutPrefix(parameter, "password="); is {
			written = append(written, password)
		}
	}
	passwords := slices.Clone(written)
	for _, password := range written {
		meant, _ := url.PathUnescape(password)
		passwords = append(passwords, meant)
	}
	return slices.DeleteFunc(passwords, func(password string) bool { return password == "" })
}
