"""From a decision to news: it is saved, or else kept in reserve, before anyone hears of it."""
