//! A URL taken apart so that what is secret in it can be left behind.

use reqwest::Url;

#[derive(Clone)]
pub struct Address {
    /// With no login, query or fragment.
    pub url: Url,
    pub username: Option<String>,
    pub password: Option<String>,
    pub had_query: bool,
}

impl Address {
    /// The login is cut off by hand, since people put `/`, `#` and `${…}` in passwords without escaping them.
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://")?;
        // A `?` in a password is followed by the `@` sooner than by a `=`.
        let starts_query = |at: &usize| !rest[*at..].split('=').next().is_some_and(|name| name.contains('@'));
        let query = rest.match_indices('?').map(|(at, _)| at).find(starts_query);
        let rest = &rest[..query.unwrap_or(rest.len())];
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        // Some clients take a lone word before the `@` for the password.
        let (username, password) = login.split_once(':').unwrap_or(("", login));
        let url = Url::parse(&format!("{scheme}://{}", place.split(['?', '#']).next()?)).ok()?;
        let given = |part: &str| Some(part.to_owned()).filter(|part| !part.is_empty());
        (url.has_host() && !place.contains('$')).then(|| Self {
            url,
            username: given(username),
            password: given(password),
            had_query: query.is_some(),
        })
    }

    /// The scheme, host and port.
    pub fn origin(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.url.authority())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_password_stays_in_the_url() {
        for login in [":hunter2@", "me:hun/ter#2@", "me:hun@ter2@", "me:hun?ter2@", "hunter2@", ":${HUNTER}@"] {
            for query in ["", "?password=hunter2", "?password=hun@ter2"] {
                let address = Address::parse(&format!("redis://{login}cache:6379/1{query}")).unwrap();
                assert_eq!(address.url.as_str(), "redis://cache:6379/1", "{login} {query}");
            }
        }
    }
}
