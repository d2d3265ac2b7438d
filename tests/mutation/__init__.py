"""Mutation testing: would the tests notice a small fault in the code that guards money?"""
